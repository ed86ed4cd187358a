package wire

import (
	"io"
	"net/http"

	"github.com/semel-proxy/semel/adapters"
)

// Uncompress makes a reply that is read in parts a plain one, headers and all.
func Uncompress(response *http.Response) error {
	if len(response.Header["Content-Encoding"]) == 0 {
		return nil
	}
	plain, err := adapters.Decompressor(response.Header, response.Body)
	if err != nil {
		return err
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{plain, response.Body}
	response.ContentLength = -1
	adapters.DropBodyHeaders(response.Header)
	return nil
}

// WhileListening returns a writer that fails once the caller has gone, for a
// stream that is of no use to anyone else.
func WhileListening(caller *adapters.Caller) io.Writer { return listening{caller} }

type listening struct{ caller *adapters.Caller }

func (l listening) Write(part []byte) (int, error) {
	if l.caller.Lost() {
		return 0, io.ErrClosedPipe
	}
	return l.caller.Write(part)
}
