package rest

import (
	"bytes"
	"maps"
	"mime"
	"strings"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/jsondoc"
)

const (
	jsonType = "application/json"
	formType = "application/x-www-form-urlencoded"
	textType = "text/plain"
)

// decodeBody sets the call's Body and Format, or marks it Opaque.
func decodeBody(call *adapters.Call) {
	request := call.Request
	mediaType, params := adapters.MediaType(request.Header)
	if strings.EqualFold(params["charset"], "utf-8") {
		delete(params, "charset")
	}
	call.Opaque, call.Format = true, label(mediaType, params)

	plain, ok := request.Plain()
	switch {
	case !ok:
	case len(plain) == 0:
		call.Opaque, call.Format = false, ""
	case isMultipart(mediaType):
		if parts, ok := parseMultipart(mediaType, params["boundary"], plain, request.Room); ok {
			params = maps.Clone(params)
			delete(params, "boundary")
			call.Opaque, call.Body, call.Format = false, parts, label(mediaType, params)
		}
	default:
		decodeText(call, mediaType, plain)
	}
}

func decodeText(call *adapters.Call, mediaType string, plain []byte) {
	if document, ok := call.Request.JSON(); ok && readsAsJSON(mediaType, document) {
		call.Opaque, call.Body = false, document
		if call.Format == "" || call.Format == textType {
			call.Format = jsonType // what fetch calls JSON unless it is told
		}
	} else if mediaType == formType && call.Request.Room(weightOfForm(plain)) == nil {
		if fields, ok := parseForm(string(plain)); ok {
			call.Opaque, call.Body, call.Format = false, fields, "form:"+call.Format
		}
	}
}

// weightOfForm is the most memory that a form takes. net/url refuses one with more
// than 10,000 fields.
func weightOfForm(text []byte) int64 {
	return 2*int64(len(text)) + 512*int64(min(bytes.Count(text, []byte("&")), 10_000))
}

// readsAsJSON reports whether a body that parses as JSON is meant as JSON. The
// plain texts 7 and 7.0 are different messages, and so are two uploaded files.
// curl labels whatever it posts as a form.
func readsAsJSON(mediaType string, document any) bool {
	if strings.HasSuffix(mediaType, "/json") || strings.HasSuffix(mediaType, "+json") {
		return true
	}
	switch document.(type) {
	case map[string]any, []any, *jsondoc.Packed:
		return mediaType == "" || mediaType == textType || mediaType == formType
	default:
		return false
	}
}

func label(mediaType string, params map[string]string) string {
	if len(params) == 0 {
		return mediaType
	}
	return mime.FormatMediaType(mediaType, params)
}
