package stdioserver

import "testing"

func TestDefaultName(t *testing.T) {
	name := func(arg, folder string, environment ...string) string {
		return DefaultName([]byte("key"), []string{"/opt/My Server", arg}, folder, environment)
	}
	base := name("a", "/srv", "STRIPE_KEY=1", "DB_URL=x")
	// The name is part of stored fingerprints, so it must never change.
	if want := "my-server-393ae792c720bff9"; base != want || !ValidName(base) {
		t.Errorf("got %s, want %s", base, want)
	}
	if got := name("a", "/srv", "DB_URL=x", "SHLVL=2", "SEMEL_SECRET_FILE=f", "STRIPE_KEY=1"); got != base {
		t.Errorf("another shell makes it %s", got)
	}
	for _, other := range []string{
		name("b", "/srv", "STRIPE_KEY=1", "DB_URL=x"), name("a", "/tmp", "STRIPE_KEY=1", "DB_URL=x"), name("a", "/srv", "STRIPE_KEY=2", "DB_URL=x"),
	} {
		if other == base {
			t.Errorf("another server is also %s", other)
		}
	}
}
