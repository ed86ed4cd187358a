package main

import (
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/spf13/cobra"
)

// progressEvery is also how long a command may take without a word.
const progressEvery = 5 * time.Second

// showProgress logs what a command is still doing, until it prints its answer or
// stop is called. Facts, which may be nil, says how far it has come.
func showProgress(command *cobra.Command, log *slog.Logger, doing string, facts func() []any) (stop func()) {
	done, began := make(chan struct{}), time.Now()
	go func() {
		for ticks := time.Tick(progressEvery); ; {
			select {
			case <-done:
				return
			case <-ticks:
			}
			told := []any{"for", time.Since(began).Round(time.Second).String()}
			if facts != nil {
				told = append(told, facts()...)
			}
			log.Info("still "+doing, told...)
		}
	}()
	stop = sync.OnceFunc(func() { close(done) })
	// A pager that has stopped reading is not the command still working.
	command.SetOut(noticedWriter{command.OutOrStdout(), stop})
	return stop
}

type noticedWriter struct {
	io.Writer
	notice func()
}

func (w noticedWriter) Write(p []byte) (int, error) {
	w.notice()
	return w.Writer.Write(p)
}
