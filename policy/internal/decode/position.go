package decode

import (
	"errors"
	"fmt"
)

// Position is a place in a file. Lines and columns count from 1.
type Position struct {
	File         string
	Line, Column int
}

func (p Position) String() string { return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column) }

// Errorf returns an [*Error] at this position.
func (p Position) Errorf(format string, args ...any) error {
	return &Error{At: p, Message: fmt.Sprintf(format, args...)}
}

// wrap gives this position to an error that has none.
func (p Position) wrap(err error) error {
	if _, placed := errors.AsType[*Error](err); err == nil || placed {
		return err
	}
	return p.Errorf("%v", err)
}

// Error is a fault at a place in a file.
type Error struct {
	At      Position
	Message string
}

func (e *Error) Error() string { return e.At.String() + ": " + e.Message }

// Source tells the struct that embeds it where it and its keys were written.
type Source struct {
	at   Position
	keys map[string]Position
}

func (s *Source) locate(source Source) { *s = source }

// Has reports whether the key was written.
func (s Source) Has(key string) bool {
	_, written := s.keys[key]
	return written
}

// At returns the position of a key, or of the struct if it has no such key.
func (s Source) At(key string) Position {
	if at, written := s.keys[key]; written {
		return at
	}
	return s.at
}

// Errorf returns an error at [Source.At] the key.
func (s Source) Errorf(key, format string, args ...any) error {
	return s.At(key).Errorf(format, args...)
}
