package main

import (
	"archive/tar"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestPushedImageIsTheSavedOne(t *testing.T) {
	dir := t.TempDir()
	for _, variable := range []string{"HOME", "DOCKER_CONFIG", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "REGISTRY_AUTH_FILE"} {
		t.Setenv(variable, filepath.Join(dir, "no-login"))
	}
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	input := filepath.Join(dir, "input")
	if err := os.WriteFile(input, []byte("x"), 0o600); err != nil {
		t.Fatal(err)
	}
	pushed := options{tag: server.Listener.Addr().String() + "/semel:1", architectures: "arm64", binary: input, roots: input, push: true}
	saved := pushed
	saved.push, saved.output = false, filepath.Join(dir, "semel.tar")
	for _, o := range []options{pushed, saved} {
		if err := run(o); err != nil {
			t.Fatal(err)
		}
	}

	image := must(remote.Image(must(name.NewTag(pushed.tag)), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: "arm64"})))
	if must(image.ConfigName()) != must(must(tarball.ImageFromPath(saved.output, nil)).ConfigName()) {
		t.Error("the same input gave two images")
	}
	if config := must(image.ConfigFile()); config.Config.User != "65532:65532" || config.Architecture != "arm64" {
		t.Errorf("got %+v", config)
	}
	modes := map[string]int64{}
	files := tar.NewReader(mutate.Extract(image))
	for file, err := files.Next(); err == nil; file, err = files.Next() {
		if file.Typeflag == tar.TypeReg {
			modes["/"+file.Name] = file.Mode
		}
	}
	if diff := cmp.Diff(map[string]int64{binaryPath: 0o755, rootsPath: 0o644}, modes); diff != "" {
		t.Error(diff)
	}
}
