// Package demo tells short stories of agents that go wrong alone and right
// behind sidecars.
//
// Nothing in a story is staged but its API. Agents are processes of this binary
// that know nothing of Semel, each sidecar is a real "semel run", and every
// figure is counted by the API. A story is one file, and one line in stories.
package demo

import (
	"context"
	"fmt"
	"io"
	"slices"
)

// story is one fault, shown bare and then guarded.
type story struct {
	name, title string
	// tell prints what happened, and fails if the guarded run went wrong.
	tell func(*stage) error
	// roles are the programs that its agents run, by names that no other story has.
	roles map[string]func(*agent) error
}

func stories() []story {
	return []story{
		payments(),
		review(),
		trip(),
		leakingStore(),
	}
}

// Names lists the stories in the order in which they are told.
func Names() (names []string) {
	for _, each := range stories() {
		names = append(names, each.name)
	}
	return names
}

// Run tells the named stories, or with no names all of them.
func Run(ctx context.Context, out io.Writer, names []string) error {
	s, err := newStage(ctx, out)
	if err != nil {
		return err
	}
	defer s.close()
	for _, each := range stories() {
		if len(names) > 0 && !slices.Contains(names, each.name) {
			continue
		}
		fmt.Fprintf(out, "%s\n", each.title)
		if err := each.tell(s); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return fmt.Errorf("the %s story went wrong: %w", each.name, err)
		}
		fmt.Fprintln(out)
	}
	fmt.Fprintln(out, "Now your own agent: semel run -- COMMAND")
	return nil
}
