package memory

import (
	"strings"
	"testing"
)

func TestMemoryUnderAnotherNameOfItsHost(t *testing.T) {
	t.Parallel()
	store := &mem0{}
	store.add("kim", "tea")
	store.add("kim2", "secret")
	site, up := guard(t, "mem0", store.ServeHTTP)
	kim := site.Sidecar("--session", "kim")
	for _, name := range []string{"localhost", "LOCALHOST", "[::ffff:127.0.0.1]", "127.0.0.1"} {
		url := strings.Replace(up.URL, "127.0.0.1", name, 1)
		wantBody(t, kim.Get(url+"/memories"), "tea", "!secret")
		kim.Do("DELETE", url+"/memories/m1", "").Want(t, 403, "session_mismatch")
	}

	var entries []struct{ Store string }
	if site.JSON(&entries, "sessions", "whose", "m0"); len(entries) != 1 || entries[0].Store != up.Host {
		t.Errorf("one record is indexed as %v", entries)
	}
}
