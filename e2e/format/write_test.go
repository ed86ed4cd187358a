package format_test

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

var write = flag.String("write", "", "the name of a new folder in testdata, for a store that this code writes")

func TestWrite(t *testing.T) {
	if *write == "" {
		t.Skip("only -write NAME makes a new store")
	}
	folder := filepath.Join("testdata", *write)
	check(t, os.Mkdir(folder, 0o755)) // never over an old one
	t.Cleanup(func() {
		if t.Failed() {
			os.RemoveAll(folder)
		}
	})
	save := func(name string, content []byte) { check(t, os.WriteFile(filepath.Join(folder, name), content, 0o644)) }
	save(policyFile, []byte(policy))
	save(secretFile, []byte("only-for-this-test-"+rand.Text()+"\n"))

	w := newWorld(t, folder)
	client := w.etcd(w.Store().Endpoint)
	save(stepsFile, jsonLines(t, slices.Concat(w.makeCalls(), sequel)))
	w.leaveCallsUnderWay(client)
	save(storeFile, w.snapshot(client))
	save(listingsFile, jsonLines(t, w.listings()))
}

// makeCalls fills the store, and returns the replays that it owes from now on.
func (w *world) makeCalls() (repeats []step) {
	sidecar := w.Sidecar("--agent", agent)
	for _, call := range replayed {
		first, repeat := w.take(sidecar, call), w.take(sidecar, call)
		if first.Sends == "" || repeat.Sends != "" || !strings.HasSuffix(repeat.Want, "replayed") || repeat.Record != first.Record {
			w.t.Fatalf("%s went\n%+v, and then\n%+v", call.Name, first, repeat)
		}
		repeats = append(repeats, repeat)
	}
	for _, want := range history {
		if got := w.take(sidecar, want); got.Want != want.Want {
			w.t.Fatalf("got %+v, want %s", got, want.Want)
		}
	}
	sidecar.Stop()
	return repeats
}

func (w *world) leaveCallsUnderWay(client *clientv3.Client) {
	sidecar := w.Sidecar("--agent", "doomed")
	for _, call := range []step{running, waiting} {
		method, target, _ := strings.Cut(call.Call, " ")
		go sidecar.Do(method, target, call.Body, call.Headers...)
	}
	harness.Eventually(w.t, "a call to run, a write to wait and the sweeper to have had a turn", func() bool {
		all, err := client.Get(w.t.Context(), "/semel/", clientv3.WithPrefix(), clientv3.WithKeysOnly())
		check(w.t, err)
		keys := fmt.Sprint(all.Kvs)
		return slices.Contains(w.effects(), "POST shop.test/hung") && strings.Contains(keys, "/queues/") && strings.Contains(keys, "/sweeper")
	})
}

// snapshot returns the store without its history and free pages.
func (w *world) snapshot(client *clientv3.Client) []byte {
	ctx, file := w.t.Context(), filepath.Join(w.Dir, "new.db")
	latest, err := client.Get(ctx, "/")
	check(w.t, err)
	_, err = client.Compact(ctx, latest.Header.Revision, clientv3.WithCompactPhysical())
	check(w.t, err)
	_, err = client.Defragment(ctx, client.Endpoints()[0])
	check(w.t, err)
	w.Semel("store", "snapshot", file)
	snapshot, err := os.ReadFile(file)
	check(w.t, err)

	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err = packer.Write(snapshot)
	check(w.t, errors.Join(err, packer.Close()))
	return packed.Bytes()
}

// listings leaves out the calls under way, which change when their owner is missed.
func (w *world) listings() (listings []listing) {
	commands := [][]string{{"calls", "similar"}, {"tasks", "list"}, {"sessions", "list"}, {"sessions", "show", "kim"}, {"sessions", "show", "lee"}, {"sessions", "whose", "m1"}}
	for _, task := range []string{"aborted", "stuck"} {
		commands = append(commands, []string{"tasks", "show", task})
	}
	for _, call := range w.Calls() {
		if call.Status != "running" {
			commands = append(commands, []string{"calls", "show", call.ID})
		}
	}
	for _, command := range commands {
		shown := listing{Command: command}
		w.JSON(&shown.Printed, command...)
		listings = append(listings, shown)
	}
	return listings
}

func jsonLines[T any](t *testing.T, values []T) []byte {
	var text bytes.Buffer
	for _, value := range values {
		check(t, json.NewEncoder(&text).Encode(value))
	}
	return text.Bytes()
}
