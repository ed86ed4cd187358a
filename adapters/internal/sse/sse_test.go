package sse

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/semel-proxy/semel/adapters"
)

// readAll returns the events that carry data as "name|id|data", and all bytes.
func readAll(source io.Reader, limit int64) (events []string, raw []byte) {
	for reader := NewReader(source, limit); ; {
		event, err := reader.Next()
		raw = append(raw, event.Raw...)
		if err != nil {
			return events, raw
		}
		if event.Data != nil {
			events = append(events, event.Name+"|"+event.ID+"|"+string(event.Data))
		}
	}
}

var streams = map[string][]string{
	"event: a\nid: 1\ndata: x\ndata:y\n\n":                 {"a|1|x\ny"},
	"\ufeffdata: x\r\n\r\ndata: y\r\rdata:  z\n\n":         {"||x", "||y", "|| z"},
	": ping\nid: 7\ndata: \n\ndata\n\n":                    {"|7|", "||"},
	"data: x\n\ndata: unfinished\n":                        {"||x"},
	"data: " + strings.Repeat("x", 99) + "\n\ndata: y\n\n": {"||y"},
}

func TestReaderParsesAndKeepsEveryByte(t *testing.T) {
	for stream, want := range streams {
		for _, source := range []io.Reader{strings.NewReader(stream), iotest.OneByteReader(strings.NewReader(stream))} {
			if got, raw := readAll(source, 64); !slices.Equal(got, want) || string(raw) != stream {
				t.Errorf("%q: got %q from %q, want %q", stream, got, raw, want)
			}
		}
	}
}

func TestReaderDoesNotReadAhead(t *testing.T) {
	for _, stream := range []string{"data: x\n\n", "data: x\r\r", ": ping\n"} {
		source := io.MultiReader(strings.NewReader(stream), iotest.ErrReader(io.ErrNoProgress))
		if event, err := NewReader(source, 64).Next(); err != nil || string(event.Raw) != stream {
			t.Errorf("%q: got %q, %v", stream, event.Raw, err)
		}
	}
}

func TestFilterReplacesAndDrops(t *testing.T) {
	body := Filter(io.NopCloser(strings.NewReader("data: a\n\ndata: b\n\ndata: c")), adapters.Limits{Parse: 64}, func(event Event) []byte {
		if string(event.Data) == "a" {
			return nil
		}
		return Event{Name: "n", Data: []byte("1\r\n2")}.Encode()
	})
	if got, _ := io.ReadAll(body); string(got) != "event: n\ndata: 1\ndata: 2\n\ndata: c" {
		t.Errorf("got %q", got)
	}
}

func FuzzReader(f *testing.F) {
	for stream := range streams {
		f.Add([]byte(stream))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		whole, _ := readAll(bytes.NewReader(stream), 1<<30)
		if bytewise, _ := readAll(iotest.OneByteReader(bytes.NewReader(stream)), 1<<30); !slices.Equal(whole, bytewise) {
			t.Errorf("read whole: %q; byte by byte: %q", whole, bytewise)
		}
		if _, raw := readAll(bytes.NewReader(stream), 16); !bytes.Equal(raw, stream) {
			t.Errorf("the stream came out as %q", raw)
		}
	})
}
