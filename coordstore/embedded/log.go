package embedded

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// routine holds the starts of warnings and errors that etcd logs when all is
// well, given how this package sets it up.
var routine = []string{
	"Running http and grpc server on single port",
	"simple token is not cryptographically signed",
	"found invalid file under data directory", // the lock
	"Failed to detect schema version",         // a new member asks too early, and again soon
	"failed to update storage version",        // the same
	"failed to lock file",                     // a log segment is still needed, and is purged later
	"setting up serving from embedded etcd failed",
	"stopping insecure grpc server",
	"stopped insecure grpc server",
	"stopping secure grpc server",
	"stopped secure grpc server",
}

func newLogger(log *slog.Logger) *zap.Logger {
	if log == nil {
		return zap.NewNop()
	}
	return zap.New(slogCore{log})
}

// slogCore passes etcd's messages to Semel's log. What etcd calls information
// is detail here.
type slogCore struct{ log *slog.Logger }

func slogLevel(level zapcore.Level) slog.Level {
	switch {
	case level >= zapcore.ErrorLevel:
		return slog.LevelError
	case level == zapcore.WarnLevel:
		return slog.LevelWarn
	}
	return slog.LevelDebug
}

func (c slogCore) Enabled(level zapcore.Level) bool {
	return level > zapcore.DebugLevel && c.log.Enabled(context.Background(), slogLevel(level))
}

func (c slogCore) With(fields []zapcore.Field) zapcore.Core {
	return slogCore{c.log.With(attributes(fields)...)}
}

func (c slogCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

func (c slogCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	level := slogLevel(entry.Level)
	if slices.ContainsFunc(routine, func(start string) bool { return strings.HasPrefix(entry.Message, start) }) {
		level = slog.LevelDebug
	}
	c.log.Log(context.Background(), level, "etcd: "+entry.Message, attributes(fields)...)
	return nil
}

func (slogCore) Sync() error { return nil }

func attributes(fields []zapcore.Field) []any {
	encoder := zapcore.NewMapObjectEncoder()
	for _, field := range fields {
		field.AddTo(encoder)
	}
	var list []any
	for _, key := range slices.Sorted(maps.Keys(encoder.Fields)) {
		list = append(list, slog.Any(key, encoder.Fields[key]))
	}
	return list
}
