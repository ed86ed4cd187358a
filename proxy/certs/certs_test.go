package certs

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

func mustOpen(t *testing.T, dir string) *Authority {
	t.Helper()
	authority, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	return authority
}

func read(t *testing.T, file string) []byte {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func write(t *testing.T, file string, text []byte) string {
	t.Helper()
	if err := os.WriteFile(file, text, 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func verify(t *testing.T, authority *Authority, rootsFile, host string) *x509.Certificate {
	t.Helper()
	leaf, err := authority.Leaf(host)
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(read(t, rootsFile))
	if _, err := leaf.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host, CurrentTime: authority.now()}); err != nil {
		t.Fatalf("leaf for %s: %v", host, err)
	}
	return leaf.Leaf
}

func TestRacingOpenersShareOneAuthority(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	authorities := make([]*Authority, 16)
	var group sync.WaitGroup
	for i := range authorities {
		group.Go(func() {
			var err error
			if authorities[i], err = Open(dir); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	for _, authority := range authorities {
		verify(t, authority, filepath.Join(dir, certFile), "api.example")
	}
	if info, err := os.Stat(filepath.Join(dir, keyFile)); err != nil || runtime.GOOS != "windows" && info.Mode() != 0o600 {
		t.Errorf("key file: %v, %v", info, err)
	}
	if bytes.Contains(read(t, filepath.Join(dir, certFile)), []byte("PRIVATE")) {
		t.Error("the public file holds the key")
	}
}

func TestLeavesHaveWhatStrictClientsWant(t *testing.T) {
	authority := mustOpen(t, t.TempDir())
	for _, host := range []string{"api.example", "API.Example.", "localhost", "127.0.0.1", "::1", strings.Repeat("long.", 20) + "example"} {
		leaf := verify(t, authority, authority.File(), host)
		if len(leaf.SubjectKeyId) == 0 || len(leaf.AuthorityKeyId) == 0 || leaf.KeyUsage == 0 || len(leaf.Subject.CommonName) > maxCommonName {
			t.Errorf("%s: key ids %x and %x, usage %v, subject %v", host, leaf.SubjectKeyId, leaf.AuthorityKeyId, leaf.KeyUsage, leaf.Subject)
		}
	}
}

func TestLeavesAreCachedBoundedAndRenewed(t *testing.T) {
	authority := mustOpen(t, t.TempDir())
	first := verify(t, authority, authority.File(), "api.example")
	if verify(t, authority, authority.File(), "api.example") != first {
		t.Error("a second leaf was signed")
	}
	authority.now = func() time.Time { return time.Now().Add(2 * leafLife) }
	verify(t, authority, authority.File(), "api.example")

	for i := range maxLeaves + 10 {
		if _, err := authority.Leaf(fmt.Sprintf("host%d.example", i)); err != nil {
			t.Fatal(err)
		}
	}
	if len(authority.leaves) != maxLeaves {
		t.Errorf("%d leaves are cached", len(authority.leaves))
	}
}

func TestAnExpiredAuthorityIsReplaced(t *testing.T) {
	dir := t.TempDir()
	if _, err := open(dir, func() time.Time { return time.Now().Add(-authorityLife) }); err != nil {
		t.Fatal(err)
	}
	authority := mustOpen(t, dir)
	verify(t, authority, authority.File(), "api.example")
}

func TestDamagedFiles(t *testing.T) {
	dir := t.TempDir()
	public := read(t, mustOpen(t, dir).File())
	write(t, filepath.Join(dir, certFile), nil)
	if !bytes.Equal(read(t, mustOpen(t, dir).File()), public) {
		t.Error("the public file was not restored")
	}
	write(t, filepath.Join(dir, keyFile), public)
	if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), keyFile) {
		t.Errorf("with no key: %v", err)
	}
}

func TestBundleKeepsOtherRootsAndNoKeys(t *testing.T) {
	ours, theirs := mustOpen(t, t.TempDir()), mustOpen(t, t.TempDir())
	saved := "\ufeff" + strings.ReplaceAll(string(read(t, filepath.Join(theirs.dir, keyFile))), "\n", "\r\n")
	var roots Bundle
	for _, file := range []string{write(t, filepath.Join(t.TempDir(), "roots.pem"), []byte(saved)), theirs.File()} {
		if err := roots.AddFile(file); err != nil {
			t.Fatal(err)
		}
	}
	file, err := ours.WriteBundle(&roots)
	if err != nil {
		t.Fatal(err)
	}
	verify(t, ours, file, "api.example")
	verify(t, theirs, file, "api.example")
	if text := read(t, file); bytes.Contains(text, []byte("PRIVATE")) || bytes.Count(text, read(t, theirs.File())) != 1 {
		t.Error("the bundle holds a key or a repeat")
	}
	if err := roots.AddFile(write(t, filepath.Join(t.TempDir(), "empty.pem"), []byte("hello"))); err == nil {
		t.Error("a file with no certificate was taken")
	}
}
