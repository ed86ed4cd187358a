package embedded_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/semel-proxy/semel/coordstore/embedded"
)

func start(t *testing.T, config embedded.Config) (*embedded.Server, *clientv3.Client) {
	t.Helper()
	server, err := embedded.Start(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { server.Close() })
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{server.Endpoint()}, Logger: zap.NewNop()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return server, client
}

func put(t *testing.T, client *clientv3.Client, value string) (revision int64) {
	t.Helper()
	response, err := client.Put(t.Context(), "key", value)
	if err != nil {
		t.Fatal(err)
	}
	return response.Header.Revision
}

func expect(t *testing.T, client *clientv3.Client, want string) {
	t.Helper()
	response, err := client.Get(t.Context(), "key")
	if err != nil || len(response.Kvs) != 1 || string(response.Kvs[0].Value) != want {
		t.Fatalf("read %v, %v; want %q", response, err, want)
	}
}

func TestAFolderHasOneServerAndOutlivesIt(t *testing.T) {
	config := embedded.Config{Dir: t.TempDir()}
	server, client := start(t, config)
	put(t, client, "kept")
	if _, err := embedded.Start(t.Context(), config); !errors.Is(err, embedded.ErrInUse) {
		t.Fatalf("a second server got %v, want ErrInUse", err)
	}
	<-client.Watch(t.Context(), "key", clientv3.WithCreatedNotify())
	if err := server.Close(); err != nil {
		t.Fatal(err)
	}
	_, client = start(t, config)
	expect(t, client, "kept")
}

func TestWaitingForAMajorityCanBeGivenUp(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := embedded.Start(ctx, embedded.Config{Dir: t.TempDir(), Cluster: embedded.Cluster{
		Name: "a", Members: "a=http://127.0.0.1:1,b=http://127.0.0.1:0", Listen: "127.0.0.1:0",
	}})
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v, want the context's error", err)
	}
}

func TestRestore(t *testing.T) {
	original := embedded.Config{Dir: t.TempDir()}
	server, client := start(t, original)
	put(t, client, "saved")
	file := filepath.Join(t.TempDir(), "snapshot")
	if _, err := embedded.Snapshot(t.Context(), client, file, new(atomic.Int64)); err != nil {
		t.Fatal(err)
	}
	lastSeen := put(t, client, "lost")
	server.Close()

	if err := embedded.Restore(original, file); err == nil || !strings.Contains(err.Error(), "holds a store already") {
		t.Errorf("restoring over a store: %v", err)
	}
	restored := embedded.Config{Dir: t.TempDir()}
	whole, _ := os.ReadFile(file)
	for name, content := range map[string][]byte{"empty": nil, "cut": whole[:len(whole)/2], "changed": append([]byte{^whole[0]}, whole[1:]...)} {
		broken := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(broken, content, 0o600); err != nil {
			t.Fatal(err)
		}
		if err := embedded.Restore(restored, broken); err == nil || embedded.HasData(restored.Dir) {
			t.Errorf("restoring a snapshot that is %s: %v", name, err)
		}
	}

	if err := embedded.Restore(restored, file); err != nil {
		t.Fatal(err)
	}
	_, client = start(t, restored)
	expect(t, client, "saved")
	if revision := put(t, client, "new"); revision <= lastSeen {
		t.Errorf("revision %d was used before the restore", revision)
	}
}

func TestBadConfig(t *testing.T) {
	for want, config := range map[string]embedded.Config{
		"certificate and its key": {TLS: embedded.TLS{CA: "ca.pem"}},
		"missing.pem":             {TLS: embedded.TLS{Cert: "missing.pem", Key: "missing.pem"}},
		"advertised to clients":   {Advertise: "nowhere"},
		"list of all members":     {Cluster: embedded.Cluster{Listen: "127.0.0.1:0"}},
		"is not NAME=URL":         {Cluster: embedded.Cluster{Name: "a", Members: "a=b"}},
		`"c" is not in the list`:  {Cluster: embedded.Cluster{Name: "c", Members: "a=http://127.0.0.1:1"}},
		"must start with https":   {Cluster: embedded.Cluster{Name: "a", Members: "a=https://127.0.0.1:1"}},
	} {
		config.Dir = t.TempDir()
		if _, err := embedded.Start(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
