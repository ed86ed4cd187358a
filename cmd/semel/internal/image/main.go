// Image builds Semel's container image with nothing but Go. It makes what the
// Dockerfile makes, and the same input gives the same digest.
//
//	go run ./cmd/semel/internal/image -tag REGISTRY/semel:0.1.0 -push
//	go run ./cmd/semel/internal/image -tag semel:dev -arch amd64 -o semel.tar
package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const (
	binaryPath = "/usr/local/bin/semel"
	rootsPath  = "/etc/ssl/certs/ca-certificates.crt"
)

type options struct {
	tag, architectures, output, binary, roots string
	push                                      bool
}

func main() {
	var o options
	flag.StringVar(&o.tag, "tag", "", "the image's `name`, such as registry.example/semel:0.1.0")
	flag.StringVar(&o.architectures, "arch", "amd64,arm64", "the `list` of architectures")
	flag.BoolVar(&o.push, "push", false, "push to the registry, with the login that Docker or Podman has saved")
	flag.StringVar(&o.output, "o", "", "write one architecture to this `file`, for docker load, kind load image-archive or ctr images import")
	flag.StringVar(&o.binary, "binary", "", "use this static Linux `file` and build nothing")
	flag.StringVar(&o.roots, "roots", rootsPath, "the PEM `file` of authorities that the image trusts")
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	architectures := strings.Split(o.architectures, ",")
	switch {
	case o.tag == "" || o.push == (o.output != ""):
		return errors.New("give -tag, and either -push or -o")
	case len(architectures) > 1 && (o.output != "" || o.binary != ""):
		return errors.New("-o and -binary are for one architecture; name it with -arch")
	}
	tag, err := name.NewTag(o.tag)
	if err != nil {
		return err
	}
	roots, err := os.ReadFile(o.roots)
	if err != nil {
		return fmt.Errorf("%w; name the authorities to trust with -roots", err)
	}

	var index v1.ImageIndex = empty.Index
	for _, architecture := range architectures {
		binary, err := o.build(architecture, tag.TagStr())
		if err != nil {
			return err
		}
		image, err := assemble(architecture, binary, roots)
		if err != nil {
			return err
		}
		if o.output != "" {
			return tarball.WriteToFile(o.output, tag, image)
		}
		platform := &v1.Platform{OS: "linux", Architecture: architecture}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	return remote.WriteIndex(tag, mutate.IndexMediaType(index, types.DockerManifestList), remote.WithAuthFromKeychain(authn.DefaultKeychain))
}

func (o options) build(architecture, version string) ([]byte, error) {
	if o.binary != "" {
		return os.ReadFile(o.binary)
	}
	dir, err := os.MkdirTemp("", "semel-image-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, "semel")
	build := exec.Command("go", "build", "-trimpath", "-ldflags", "-s -w -X main.release="+version, "-o", file, "github.com/semel-proxy/semel/cmd/semel")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+architecture)
	build.Stderr = os.Stderr
	if err := build.Run(); err != nil {
		return nil, fmt.Errorf("build for %s: %w", architecture, err)
	}
	return os.ReadFile(file)
}

func assemble(architecture string, binary, roots []byte) (v1.Image, error) {
	var content bytes.Buffer
	archive := tar.NewWriter(&content)
	if err := errors.Join(addFile(archive, rootsPath, 0o644, roots), addFile(archive, binaryPath, 0o755, binary), archive.Close()); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content.Bytes())), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: "65532:65532", Entrypoint: []string{binaryPath}, Env: []string{"PATH=/usr/local/bin"}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// addFile adds a file and the folders above it.
func addFile(archive *tar.Writer, path string, mode int64, content []byte) error {
	path = strings.TrimPrefix(path, "/")
	for i, r := range path {
		if r != '/' {
			continue
		}
		if err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: path[:i+1], Mode: 0o755}); err != nil {
			return err
		}
	}
	if err := archive.WriteHeader(&tar.Header{Name: path, Mode: mode, Size: int64(len(content))}); err != nil {
		return err
	}
	_, err := archive.Write(content)
	return err
}
