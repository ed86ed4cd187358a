package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/semel-proxy/semel/cmd/semel/internal/display"
)

// tableRows is how many rows a table shows unless it is told otherwise.
const tableRows = 100

// listingFlags are the flags that every list command has.
type listingFlags struct {
	command *cobra.Command
	json    bool
	limit   uint
}

func addListingFlags(command *cobra.Command) *listingFlags {
	l := &listingFlags{command: command}
	command.Flags().BoolVar(&l.json, "json", false, "print a JSON array")
	command.Flags().UintVar(&l.limit, "limit", 0, fmt.Sprintf("list only the newest `N`; 0 means all (default: %d, or all with --json)", tableRows))
	return l
}

// fetch is how many items to ask the store for, or 0 for all. A program gets
// all, since it would not notice a list that was cut short. A table gets one
// more than it shows, so that it can say when there are more.
func (l *listingFlags) fetch() int {
	if !l.json && !l.command.Flags().Changed("limit") {
		return tableRows + 1
	}
	return int(l.limit)
}

// printList prints items, newest first, as JSON or as a table.
func printList[T any](l *listingFlags, plural string, items []T, header []string, row func(T) []string) error {
	if limit := l.fetch(); limit > 0 {
		items = items[:min(limit, len(items))]
	}
	if l.json {
		return display.JSON(l.command.OutOrStdout(), append([]T{}, items...))
	}
	if len(items) == 0 {
		l.command.PrintErrf("No %s.\n", plural)
		return nil
	}
	if len(items) > tableRows && !l.command.Flags().Changed("limit") {
		items = items[:tableRows]
		defer l.command.PrintErrf("These are the newest %d %s. For all, add --limit 0.\n", tableRows, plural)
	}
	var table display.Table
	table.Row(header...)
	for _, item := range items {
		table.Row(row(item)...)
	}
	return table.Write(l.command.OutOrStdout())
}
