package main

import (
	"strings"
	"testing"
)

func TestCompletion(t *testing.T) {
	for line, want := range map[string]string{
		"calls resolve x --as ":  "succeeded\nfailed\ncompensated\n:4\n",
		"proxy --log-format ":    "text\njson\n:4\n",
		"check --capture ":       "env\nnetns\n:4\n",
		"proxy --policy ":        ":0\n",
		"tasks list --state ":    ":16\n",
		"proxy --listen ":        ":4\n",
		"store restore ":         ":0\n",
		"calls show x ":          ":4\n",
		"completion z":           "zsh\n:4\n",
		"calls list --protocol ": "rest\n:4\n",
	} {
		var out, debug strings.Builder
		execute(t.Context(), strings.Split("__completeNoDesc "+line, " "), &out, &debug)
		if !strings.HasSuffix("\n"+out.String(), "\n"+want) {
			t.Errorf("semel %s: got %q, want %q", line, &out, want)
		}
	}
	for path := range lookups {
		if command, _, err := newRootCommand().Find(strings.Fields(path)[1:]); err != nil || command.CommandPath() != path {
			t.Errorf("there is no command %s", path)
		}
	}
	for _, shell := range newCompletionCommand().ValidArgs {
		var out strings.Builder
		if code := execute(t.Context(), []string{"completion", shell}, &out, &out); code != 0 || !strings.Contains(out.String(), "# "+shell+" completion") {
			t.Errorf("%s: exit %d and %.80q", shell, code, &out)
		}
	}
}
