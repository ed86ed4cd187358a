package pairs

import (
	"cmp"
	"maps"
	"slices"
)

// Outcome is what became of a pair's second text, sent after its first.
type Outcome struct {
	Pair
	// Flagged says that Semel took it for a repeat, whatever it then did.
	Flagged bool `json:"flagged"`
	// Merged says that it was answered with success and never reached the upstream.
	Merged bool `json:"merged"`
}

// Counts are the outcomes of some pairs.
type Counts struct {
	Kind string `json:"kind,omitempty"`

	Duplicates int `json:"duplicates"`
	Flagged    int `json:"flagged_duplicates"`
	Merged     int `json:"merged_duplicates"`

	Different   int `json:"different"`
	FalseAlarms int `json:"false_alarms"`
	FalseMerges int `json:"false_merges"`
}

// Report is the counts of all pairs and of each kind, and the pairs whose
// outcome disagrees with their label.
type Report struct {
	Counts
	Kinds    []Counts  `json:"kinds"`
	Mistakes []Outcome `json:"mistakes,omitempty"`
}

// Tally counts outcomes.
func Tally(outcomes []Outcome) Report {
	var report Report
	kinds := map[string]Counts{}
	for _, outcome := range outcomes {
		kind := kinds[outcome.Kind]
		kind.Kind = outcome.Kind
		kinds[outcome.Kind], report.Counts = kind.plus(outcome), report.plus(outcome)
		if outcome.Flagged != outcome.Same {
			report.Mistakes = append(report.Mistakes, outcome)
		}
	}
	report.Kinds = slices.SortedFunc(maps.Values(kinds), func(a, b Counts) int { return cmp.Compare(a.Kind, b.Kind) })
	return report
}

func (c Counts) plus(outcome Outcome) Counts {
	all, flagged, merged := &c.Different, &c.FalseAlarms, &c.FalseMerges
	if outcome.Same {
		all, flagged, merged = &c.Duplicates, &c.Flagged, &c.Merged
	}
	*all++
	if outcome.Flagged {
		*flagged++
	}
	if outcome.Merged {
		*merged++
	}
	return c
}
