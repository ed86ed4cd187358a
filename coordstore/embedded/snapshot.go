package embedded

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
)

// revisionBump lifts a restored store's revision past any that its clients saw
// before, so that no stale ModRevision can match a newer write.
const revisionBump = 1_000_000_000

// memberFolder is where etcd keeps everything, within its data folder.
const memberFolder = "member"

// Snapshot saves a consistent copy of a running etcd, in etcdctl's format, and
// returns its size. An older file at the path stays until the new one is whole.
// Saved counts the bytes as they come.
func Snapshot(ctx context.Context, client *clientv3.Client, path string, saved *atomic.Int64) (int64, error) {
	draft, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".part-*")
	if err != nil {
		return 0, err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()

	response, err := client.SnapshotWithVersion(ctx)
	if err != nil {
		return 0, err
	}
	defer response.Snapshot.Close()
	size, err := io.Copy(io.MultiWriter(draft, tally{saved}), response.Snapshot)
	if err != nil {
		return 0, err
	}
	if err := errors.Join(checkSnapshot(draft), draft.Sync(), draft.Close()); err != nil {
		return 0, err
	}
	return size, os.Rename(draft.Name(), path)
}

type tally struct{ bytes *atomic.Int64 }

func (t tally) Write(p []byte) (int, error) {
	t.bytes.Add(int64(len(p)))
	return len(p), nil
}

// checkSnapshot compares a snapshot with the SHA-256 that it ends in.
func checkSnapshot(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if size := info.Size() - sha256.Size; size > 0 {
		var want [sha256.Size]byte
		hash := sha256.New()
		if _, err := io.Copy(hash, io.NewSectionReader(file, 0, size)); err != nil {
			return err
		}
		if _, err := file.ReadAt(want[:], size); err != nil {
			return err
		}
		if [sha256.Size]byte(hash.Sum(nil)) == want {
			return nil
		}
	}
	return fmt.Errorf("%s is not a whole snapshot: its checksum does not match", file.Name())
}

// HasData reports whether a member has ever run in the folder, or been restored there.
func HasData(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, memberFolder))
	return err == nil
}

// Restore fills a folder that has no data from a snapshot, for [Start] with the
// same config. Every member of a cluster is restored from the same snapshot.
func Restore(config Config, path string) error {
	settings, err := config.etcd()
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := checkSnapshot(file); err != nil {
		return err
	}
	lock, err := lockFolder(config.Dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if HasData(config.Dir) {
		return fmt.Errorf("%s holds a store already; move that folder away first", config.Dir)
	}

	// Half a restore must not pass for a store.
	draft, err := os.MkdirTemp(config.Dir, "restore-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	err = snapshot.NewV3(newLogger(config.Log)).Restore(snapshot.RestoreConfig{
		SnapshotPath:        path,
		OutputDataDir:       draft,
		Name:                settings.Name,
		PeerURLs:            []string{settings.AdvertisePeerUrls[0].String()},
		InitialCluster:      settings.InitialCluster,
		InitialClusterToken: settings.InitialClusterToken,
		RevisionBump:        revisionBump,
		MarkCompacted:       true,
	})
	if err != nil {
		return err
	}
	return os.Rename(filepath.Join(draft, memberFolder), filepath.Join(config.Dir, memberFolder))
}
