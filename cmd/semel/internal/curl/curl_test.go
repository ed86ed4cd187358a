package curl

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestRequest(t *testing.T) {
	const form = "map[Content-Type:[application/x-www-form-urlencoded]]"
	for _, c := range []struct {
		args []string
		want string
	}{
		{[]string{"-sS", "--compressed"}, "GET http://a.test/x?q=1 a.test map[] "},
		{[]string{"-d", "a=1", "--data-urlencode", "b=x y&z", "--data-raw", "@c"}, "POST http://a.test/x?q=1 a.test " + form + " a=1&b=x+y%26z&@c"},
		{[]string{"-d", "@-"}, "POST http://a.test/x?q=1 a.test " + form + " onetwo"},
		{[]string{"--data-binary", "@-", "-Xput", "-H", "Content-Type:"}, "PUT http://a.test/x?q=1 a.test map[] one\r\ntwo"},
		{[]string{"-G", "-d", "a=1"}, "GET http://a.test/x?q=1&a=1 a.test map[] "},
		{[]string{"-u", "k:", "-H", "host: b.test", "-H", "x-a: 1, 2", "-H", "X-A:3"}, "GET http://a.test/x?q=1 b.test map[Authorization:[Basic azo=] X-A:[1, 2 3]] "},
		{[]string{"-H", "Bearer HUSH"}, "--header number 1: write it as 'NAME: VALUE'"},
		{[]string{"-d", "a", "-F", "b=1"}, "give the body in only one of --data, --form and --json"},
	} {
		set := pflag.NewFlagSet("curl", pflag.ContinueOnError)
		flags := Add(set)
		if err := set.Parse(append(c.args, "--url", "a.test/x?q=1")); err != nil {
			t.Fatal(err)
		}
		request, err := flags.Request(strings.NewReader("one\r\ntwo"))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%s %s %s %v %s", request.Method, request.URL, request.Host, request.Header, request.Body)
		}
		if got != c.want {
			t.Errorf("%q:\ngot  %q\nwant %q", c.args, got, c.want)
		}
	}
}
