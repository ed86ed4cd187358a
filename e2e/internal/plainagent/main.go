// Plainagent stands in for an agent that knows nothing of Semel. Its arguments
// are steps, each a verb and its object, and it prints a line for each.
//
//	plainagent post https://api.example/orders sleep 1h
package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const account = "/var/run/secrets/kubernetes.io/serviceaccount/"

var steps = map[string]func(string) (string, error){
	"post":  post,
	"greet": greet,
	"serve": serve,
	"ask":   ask,
	"files": files,
	"sleep": sleep,
	"kube":  kube,
}

func main() {
	for args := os.Args[1:]; len(args) >= 2; args = args[2:] {
		line, err := steps[args[0]](args[1])
		if err != nil {
			fmt.Println("error:", err)
			os.Exit(1)
		}
		fmt.Println(line)
	}
}

// post takes a URL. With "URL@ADDRESS" it connects to that address, whatever the URL says.
func post(target string) (string, error) {
	target, address, pinned := strings.Cut(target, "@")
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if pinned {
		transport.DialContext = func(context.Context, string, string) (net.Conn, error) { return net.Dial("tcp", address) }
	}
	return describe((&http.Client{Transport: transport}).Post(target, "application/json", strings.NewReader(`{"amount":7}`)))
}

func describe(response *http.Response, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return strings.Join(strings.Fields(fmt.Sprint(response.StatusCode, " ", response.Header.Get("Semel-Outcome"), " ", string(body))), " "), err
}

// greet returns the first line of a server that speaks first.
func greet(address string) (string, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	line, err := bufio.NewReader(conn).ReadString('\n')
	return strings.TrimSpace(line), err
}

func serve(address string) (string, error) {
	listener, err := net.Listen("tcp", address)
	if err == nil {
		go func() {
			_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "own") })) // until exit
		}()
	}
	return "serving", err
}

// ask takes "NAME@SERVER", and looks the name up at that DNS server.
func ask(question string) (string, error) {
	name, server, _ := strings.Cut(question, "@")
	resolver := net.Resolver{PreferGo: true, Dial: func(_ context.Context, network, _ string) (net.Conn, error) { return net.Dial(network, server) }}
	addresses, err := resolver.LookupNetIP(context.Background(), "ip4", name+".")
	return fmt.Sprint(addresses), err
}

// files lists the files beneath a folder, and fails if one holds a key.
func files(dir string) (string, error) {
	var found []string
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		found = append(found, path)
		content, err := os.ReadFile(path)
		if bytes.Contains(content, []byte("PRIVATE KEY")) {
			return fmt.Errorf("%s holds a key", path)
		}
		return err
	})
	return strings.Join(found, " "), err
}

func sleep(text string) (string, error) {
	duration, err := time.ParseDuration(text)
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGTERM, os.Interrupt)
	select {
	case <-ended:
	case <-time.After(duration):
	}
	return "woke", err
}

// kube gets a path from the API server, trusting only the cluster's own authority.
func kube(path string) (string, error) {
	ca, err := os.ReadFile(account + "ca.crt")
	if err != nil {
		return "", err
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: x509.NewCertPool()}}
	transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(ca)
	return describe((&http.Client{Transport: transport}).Get("https://" + os.Getenv("KUBERNETES_SERVICE_HOST") + path))
}
