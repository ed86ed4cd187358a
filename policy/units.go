package policy

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	day      = 24 * time.Hour
	kibibyte = 1 << 10
	mebibyte = 1 << 20

	// maxDuration leaves room to add a few durations to a time.
	maxDuration = 50 * 365 * day
)

// duration is written as Go writes one, and may begin with days: 90s, 1h30m, 30d.
type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	invalid := fmt.Errorf("%q is not a duration such as 500ms, 30s, 10m, 24h or 30d", text)
	rest := strings.ToLower(strings.ReplaceAll(string(text), " ", ""))
	var days, hours time.Duration
	var err error
	if count, after, found := strings.Cut(rest, "d"); found {
		if days, err = time.ParseDuration(count + "h"); err != nil || strings.Trim(count, "0123456789.") != "" {
			return invalid
		}
		rest = "0s" + after
	}
	if hours, err = time.ParseDuration(rest); err != nil || hours < 0 {
		return invalid
	}
	if days > maxDuration/24 || hours > maxDuration-days*24 {
		return fmt.Errorf("%q is too long; the most is %dd", text, maxDuration/day)
	}
	*d = duration(days*24 + hours)
	return nil
}

func (d *duration) or(fallback time.Duration) time.Duration {
	if d == nil {
		return fallback
	}
	return time.Duration(*d)
}

// period is a duration that cannot be zero.
type period duration

func (p *period) UnmarshalText(text []byte) error {
	if err := (*duration)(p).UnmarshalText(text); err != nil {
		return err
	}
	if *p == 0 {
		return fmt.Errorf("%q is no time at all; give a duration such as 30s, 10m or 24h", text)
	}
	return nil
}

func (p *period) or(fallback time.Duration) time.Duration { return (*duration)(p).or(fallback) }

// size is a number of bytes: 4096, 64KiB, 8MiB, 1GB.
type size int64

var sizeSyntax = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?) *(?:b?|([kmg])(b|ib?))$`)
})

func (s *size) UnmarshalText(text []byte) error {
	parts := sizeSyntax().FindStringSubmatch(strings.ToLower(strings.TrimSpace(string(text))))
	if parts == nil {
		return fmt.Errorf("%q is not a size such as 4096, 64KiB, 8MiB or 1GB", text)
	}
	count, _ := strconv.ParseFloat(parts[1], 64) // too many digits give infinity, which is refused below
	if parts[2] != "" {
		base := 1024.0
		if parts[3] == "b" {
			base = 1000
		}
		count *= math.Pow(base, float64(strings.Index("kmg", parts[2])+1))
	}
	if count < 1 || count > 1<<40 {
		return fmt.Errorf("%q is out of range; accepted values: 1 byte to 1024GiB", text)
	}
	*s = size(count)
	return nil
}
