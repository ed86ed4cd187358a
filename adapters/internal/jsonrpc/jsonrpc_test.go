package jsonrpc

import (
	"bytes"
	"encoding/json"
	"testing"
)

var messages = []string{
	`{"jsonrpc":"2.0","id":9007199254740993,"method":"m","params":{"b":7.0,"a":"\u00fc\ud83d<"}}`,
	`{"jsonrpc":"2.0","method":"m"}`,
	`{"jsonrpc":"2.0","id":"\u0041","result":null}`,
	`{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"no"}}`,
}

func TestMessagesKeepTheirSpelling(t *testing.T) {
	for _, text := range messages {
		message, err := Parse([]byte(text))
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if got := message.Encode(); string(got) != text {
			t.Errorf("got %s, want %s", got, text)
		}
	}
}

func TestParseRejectsWhatIsNoMessage(t *testing.T) {
	for _, text := range []string{``, `[]`, `{"method":"m"}`, `{"jsonrpc":"2.0","id":1}`, `{"jsonrpc":"2.0","METHOD":"m"}`, `{"jsonrpc":"2.0","id":{},"method":"m"}`} {
		if message, err := Parse([]byte(text)); err == nil {
			t.Errorf("%s parsed as %+v", text, message)
		}
	}
}

func TestIDsAreComparedByMeaning(t *testing.T) {
	for pair, want := range map[[2]ID]bool{
		{`2`, `2.0`}: true, {`"A"`, `"\u0041"`}: true, {`2`, `"2"`}: false, {`9007199254740992`, `9007199254740993`}: false,
	} {
		if got := pair[0].Key() == pair[1].Key(); got != want {
			t.Errorf("%s and %s: equal is %v", pair[0], pair[1], got)
		}
	}
}

func TestSetChangesOneMember(t *testing.T) {
	text := Set(json.RawMessage(`{"a":1.0,"c":2}`), Marshal(json.Number("1e3")), "b", "x")
	text = Set(Set(text, nil, "c"), nil, "d", "absent")
	if want := `{"a":1.0,"b":{"x":1e3}}`; string(text) != want {
		t.Errorf("got %s, want %s", text, want)
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range messages {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		message, err := Parse(text)
		if err != nil {
			return
		}
		line := message.Encode()
		again, err := Parse(line)
		if err != nil || bytes.ContainsAny(line, "\r\n") || !bytes.Equal(again.Encode(), line) {
			t.Errorf("written as %q: %v", line, err)
		}
	})
}
