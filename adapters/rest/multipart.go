package rest

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"mime"
	"mime/multipart"
	"strings"
	"unicode/utf8"

	"github.com/semel-proxy/semel/adapters/budget"
)

// The memory that the description of a part takes, with a copy of it.
const (
	weightOfPart   = 2 << 10
	weightOfHeader = 512
)

func isMultipart(mediaType string) bool { return strings.HasPrefix(mediaType, "multipart/") }

// parseMultipart returns form data as an object, like any form. Where the
// order of the parts may matter, it returns an array of [name, part] pairs.
func parseMultipart(mediaType, boundary string, body []byte, room budget.Room) (any, bool) {
	reader := multipart.NewReader(bytes.NewReader(body), boundary)
	ordered := mediaType != "multipart/form-data"
	fields, pairs := map[string]any{}, []any{}
	for {
		part, err := reader.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF means that the body was cut short
			break
		}
		if err != nil {
			return nil, false
		}
		content, err := io.ReadAll(part)
		if err != nil || room(weightOfPart+weightOfHeader*int64(len(part.Header))+int64(len(content))) != nil {
			return nil, false
		}
		name, value := part.FormName(), describePart(part, content)
		ordered = ordered || name == "" || strings.Contains(name, "[][")
		addField(fields, name, value)
		pairs = append(pairs, []any{name, value})
	}
	if ordered {
		return pairs, true
	}
	return fields, len(pairs) > 0
}

// describePart returns a plain field as its text, and anything else as its
// headers and a digest.
func describePart(part *multipart.Part, content []byte) any {
	headers := map[string]any{}
	for name, values := range part.Header {
		headers[strings.ToLower(name)] = strings.Join(values, "\n")
	}
	delete(headers, "content-length")
	// The parser drops a parameter such as filename*= whose charset it does not know.
	if dispositions := part.Header["Content-Disposition"]; len(dispositions) == 1 && !strings.Contains(dispositions[0], "*=") {
		if kind, params, err := mime.ParseMediaType(dispositions[0]); err == nil {
			if kind == "form-data" && len(params) == 1 && params["name"] != "" && len(headers) == 1 && utf8.Valid(content) {
				return string(content)
			}
			headers["content-disposition"] = mime.FormatMediaType(kind, params)
		}
	}
	digest := sha256.Sum256(content)
	return map[string]any{"headers": headers, "sha256": hex.EncodeToString(digest[:])}
}
