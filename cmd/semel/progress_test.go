package main

import (
	"io"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/cobra"
)

type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestProgressIsShownUntilTheAnswerBegins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		command, lines := &cobra.Command{}, make(logLines, 100)
		command.SetOut(io.Discard)
		defer showProgress(command, slog.New(slog.NewTextHandler(lines, nil)), "saving", func() []any { return []any{"saved", "3MiB"} })()
		time.Sleep(progressEvery + time.Second)
		command.Println("the answer")
		time.Sleep(time.Minute)
		if len(lines) != 1 {
			t.Fatalf("%d lines, want 1", len(lines))
		}
		if line := <-lines; !strings.Contains(line, `"still saving" for=5s saved=3MiB`) {
			t.Error(line)
		}
	})
}
