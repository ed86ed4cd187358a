package adapters

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

const (
	// maxZstdWindow is the most that RFC 9659 lets an HTTP sender use.
	maxZstdWindow = 8 << 20
	// maxCodings bounds the decoders that one header can ask for.
	maxCodings = 3
)

var errPastLimit = errors.New("the body is past the parse limit once decompressed")

// Decompress undoes the content codings that the header names, and fails if
// the result is longer than limit.
func Decompress(header http.Header, body []byte, limit int64) ([]byte, error) {
	if len(header["Content-Encoding"]) == 0 || len(body) == 0 {
		return body, nil
	}
	reader, err := Decompressor(header, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	plain, err := io.ReadAll(io.LimitReader(reader, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(plain)) > limit {
		return nil, errPastLimit
	}
	return plain, nil
}

// Decompressor is [Decompress] for a stream, with no limit.
func Decompressor(header http.Header, body io.Reader) (io.Reader, error) {
	codings := strings.Split(strings.ToLower(strings.Join(header["Content-Encoding"], ",")), ",")
	if len(codings) > maxCodings {
		return nil, fmt.Errorf("more than %d content codings", maxCodings)
	}
	for _, coding := range slices.Backward(codings) {
		var err error
		switch coding = strings.TrimSpace(coding); coding {
		case "", "identity":
		case "gzip", "x-gzip":
			body, err = gzip.NewReader(body)
		case "deflate":
			body, err = zlib.NewReader(body)
		case "br":
			body = brotli.NewReader(body)
		case "zstd":
			// Without concurrency the decoder starts no goroutine, and so needs no Close.
			body, err = zstd.NewReader(body, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		default:
			err = errors.New("not supported")
		}
		if err != nil {
			return nil, fmt.Errorf("content coding %q: %w", coding, err)
		}
	}
	return body, nil
}
