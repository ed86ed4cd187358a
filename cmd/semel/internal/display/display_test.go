package display

import (
	"encoding/json"
	"strings"
	"testing"
)

const hostile = "a\x1b[2J\r\nb\u009b\u202e\U000e0041"

func TestTableKeepsTextInItsCell(t *testing.T) {
	var table Table
	table.Row("AGENT", "TASK", "NOTE")
	table.Row("여행사", "", hostile)
	table.Row("é\xff", "it's", `C:\x`)
	var got strings.Builder
	if err := table.Write(&got); err != nil {
		t.Fatal(err)
	}
	want := `AGENT   TASK  NOTE
여행사  -     a\x1b[2J\r\nb\u009b\u202e\U000e0041
é�      it's  C:\x
`
	if got.String() != want {
		t.Errorf("got\n%swant\n%s", &got, want)
	}
}

func TestJSONIsSafeAndLossless(t *testing.T) {
	var out strings.Builder
	if err := JSON(&out, hostile+"<한>"); err != nil {
		t.Fatal(err)
	}
	var back string
	if err := json.Unmarshal([]byte(out.String()), &back); err != nil || back != hostile+"<한>" {
		t.Errorf("read back %q, %v", back, err)
	}
	if line := strings.TrimSuffix(out.String(), "\n"); Safe(line) != line || !strings.Contains(line, "<한>") {
		t.Errorf("printed %q", line)
	}
}

func TestWord(t *testing.T) {
	for text, want := range map[string]string{"trip-7": "trip-7", "": "''", "a $(b) c": "'a $(b) c'", "it's\n": `'it'\''s\n'`} {
		if got := Word(text); got != want {
			t.Errorf("Word(%q) = %s, want %s", text, got, want)
		}
	}
}
