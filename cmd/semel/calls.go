package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/semel-proxy/semel/cmd/semel/internal/display"
	"github.com/semel-proxy/semel/coordstore"
)

func newCallsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "calls",
		Short: "Read and correct the ledger of guarded calls",
		Long: `Read and correct the ledger, which has one record for each execution of a
guarded call. Wherever an ID is wanted, enough of its start will do.`,
		Example: `  semel calls list --status unknown
  semel calls show 019b5a3c-7e21
  semel calls resolve 019b5a3c-7e21 --as succeeded --note "it is on the bank statement"`,
	}
	flags := addCommonFlags(command)
	command.AddCommand(newCallsListCommand(flags), newCallsShowCommand(flags), newResolveCommand(flags), newReleaseCommand(flags),
		newSimilarCommand(flags), newAllowCommand(flags))
	return command
}

// callFilter chooses records. A zero field matches all.
type callFilter struct {
	status                           choice
	agent, task, session             string
	route, operation, host, protocol string
	since                            time.Duration
}

func (f *callFilter) matches(r *coordstore.Record, now time.Time) bool {
	is := func(want, got string) bool { return want == "" || want == got }
	return is(f.status.value, string(r.Status)) && is(f.agent, r.Agent) && is(f.task, r.Task) && is(f.session, r.Session) &&
		is(f.route, r.Route) && is(strings.ToLower(f.host), r.Host) && is(strings.ToLower(f.protocol), r.Protocol) &&
		strings.Contains(strings.ToLower(r.Operation), strings.ToLower(f.operation)) &&
		(f.since == 0 || now.Sub(r.CreatedAt) <= f.since)
}

func newCallsListCommand(flags *commonFlags) *cobra.Command {
	command := &cobra.Command{
		Use:   "list",
		Short: "List calls, newest first",
		Long:  "List calls, newest first. Here --agent, --task and --session are filters too.",
		Example: `  semel calls list
  semel calls list --status unknown --since 1h
  semel calls list --task trip-7 --json`,
	}
	listing := addListingFlags(command)
	filter := callFilter{status: choice{accepted: []string{"running", "succeeded", "failed", "unknown"}}}
	command.Flags().Var(&filter.status, "status", "only calls with this `STATUS`: running, succeeded, failed or unknown")
	command.Flags().StringVar(&filter.route, "route", "", "only calls of the route with this `NAME`")
	command.Flags().StringVar(&filter.operation, "operation", "", "only calls whose operation contains this `TEXT`")
	command.Flags().StringVar(&filter.host, "host", "", "only calls to this `HOST`")
	command.Flags().StringVar(&filter.protocol, "protocol", "", "only calls in the protocol with this `NAME`, such as rest or mcp")
	command.Flags().DurationVar(&filter.since, "since", 0, "only calls made within this `DURATION`, such as 30m")
	command.RunE = func(command *cobra.Command, _ []string) error {
		filter.agent, filter.task, filter.session = flags.agent, flags.task, flags.session
		return flags.withStore(command, func(ctx context.Context, store *coordstore.Store) error {
			now := time.Now()
			records, err := store.Calls(ctx, coordstore.Query{
				Match: func(r *coordstore.Record) bool { return filter.matches(r, now) }, Limit: listing.fetch(), Results: listing.json,
			})
			if err != nil {
				return err
			}
			header := []string{"ID", "CREATED", "STATUS", "AGENT", "TASK", "OPERATION"}
			return printList(listing, "calls", records, header, func(r *coordstore.Record) []string {
				return []string{r.ID, display.Time(r.CreatedAt), callStatus(r), display.Clip(r.Agent, 40), display.Clip(r.Task, 40), display.Clip(r.Operation, 80)}
			})
		})
	}
	return command
}

// callStatus is a record's status, with whatever has since changed its meaning.
func callStatus(r *coordstore.Record) string {
	status := string(r.Status)
	switch {
	case r.Observed:
		return status + ",observed"
	case r.UndoneBy != "":
		return status + ",undone"
	case r.Released:
		return status + ",released"
	}
	return status
}

// findCall returns the one call whose ID starts as given.
func findCall(ctx context.Context, store *coordstore.Store, start string) (*coordstore.Record, error) {
	ids, err := store.CallIDs(ctx, strings.ToLower(start), 2)
	switch {
	case err != nil:
		return nil, err
	case len(ids) == 0:
		return nil, fmt.Errorf("no call has the ID %q; see 'semel calls list', with the agent's --state or --etcd", start)
	case len(ids) > 1:
		return nil, errors.New("more than one call starts like that, such as " + strings.Join(ids, " and ") + "; give more of the ID")
	}
	return store.Call(ctx, ids[0])
}
