package provision

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/semel-proxy/semel/proxy/control/injector"
)

// Cluster asks a Kubernetes API server about sidecars. It needs the rights to
// create token reviews and to get pods.
type Cluster struct {
	URL       string
	Client    *http.Client
	TokenFile string // our own token, which the kubelet renews

	// Namespaces are those whose pods may join. With none, any may.
	Namespaces []string
}

// InCluster returns the cluster that this process runs in.
func InCluster(namespaces []string) (*Cluster, error) {
	const account = "/var/run/secrets/kubernetes.io/serviceaccount/"
	host := os.Getenv("KUBERNETES_SERVICE_HOST")
	if host == "" {
		return nil, errors.New("not in a Kubernetes pod: KUBERNETES_SERVICE_HOST is not set")
	}
	ca, err := os.ReadFile(account + "ca.crt")
	if err != nil {
		return nil, err
	}
	client, err := newHTTPClient(ca, 10*time.Second)
	address := net.JoinHostPort(host, os.Getenv("KUBERNETES_SERVICE_PORT"))
	return &Cluster{URL: "https://" + address, Client: client, TokenFile: account + "token", Namespaces: namespaces}, err
}

// newHTTPClient returns a client that trusts one authority and uses no proxy.
func newHTTPClient(ca []byte, timeout time.Duration) (*http.Client, error) {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(ca) {
		return nil, errors.New("the authority to trust is not a PEM certificate")
	}
	return &http.Client{Timeout: timeout, Transport: &http.Transport{
		DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		TLSClientConfig:     &tls.Config{RootCAs: roots},
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 16,
	}}, nil
}

// Admit accepts a token that is made out to Semel and bound to an injected pod
// in an allowed namespace. It returns that pod's namespace and name.
func (c *Cluster) Admit(ctx context.Context, token string) (string, error) {
	namespace, name, uid, err := c.review(ctx, token)
	if err != nil {
		return "", err
	}
	if len(c.Namespaces) > 0 && !slices.Contains(c.Namespaces, namespace) {
		return "", Denial(fmt.Sprintf("the namespace %s is not among those that may join (injector.namespaces in the chart)", namespace))
	}
	type container struct{ Name string }
	var pod struct {
		Metadata struct {
			UID    string
			Labels map[string]string
		}
		Spec struct{ InitContainers []container }
	}
	err = c.call(ctx, http.MethodGet, "/api/v1/namespaces/"+url.PathEscape(namespace)+"/pods/"+url.PathEscape(name), nil, &pod)
	switch {
	case errors.Is(err, os.ErrNotExist), err == nil && pod.Metadata.UID != uid:
		return "", Denial(fmt.Sprintf("the pod %s/%s is gone", namespace, name))
	case err != nil:
		return "", err
	case pod.Metadata.Labels[injector.InjectedLabel] != "true", !slices.Contains(pod.Spec.InitContainers, container{injector.SidecarName}):
		return "", Denial(fmt.Sprintf("the pod %s/%s was not injected", namespace, name))
	}
	return namespace + "/" + name, nil
}

// review returns the pod that a token is bound to.
func (c *Cluster) review(ctx context.Context, token string) (namespace, name, uid string, err error) {
	question, _ := json.Marshal(map[string]any{ // strings always encode
		"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview",
		"spec": map[string]any{"token": token, "audiences": []string{injector.TokenAudience}},
	})
	var answer struct {
		Status struct {
			Authenticated bool
			Audiences     []string
			User          struct {
				Username string
				Extra    map[string][]string
			}
		}
	}
	if err := c.call(ctx, http.MethodPost, "/apis/authentication.k8s.io/v1/tokenreviews", question, &answer); err != nil {
		return "", "", "", err
	}
	// An authenticator that knows nothing of audiences accepts a token and names none.
	status := answer.Status
	if !status.Authenticated || !slices.Contains(status.Audiences, injector.TokenAudience) {
		return "", "", "", Denial("the token is not a valid one for the audience " + injector.TokenAudience)
	}
	account, isAccount := strings.CutPrefix(status.User.Username, "system:serviceaccount:")
	names, uids := status.User.Extra["authentication.kubernetes.io/pod-name"], status.User.Extra["authentication.kubernetes.io/pod-uid"]
	if !isAccount || len(names) != 1 || len(uids) != 1 {
		return "", "", "", Denial("the token is not bound to a pod")
	}
	namespace, _, _ = strings.Cut(account, ":")
	return namespace, names[0], uids[0], nil
}

func (c *Cluster) call(ctx context.Context, method, path string, body []byte, answer any) error {
	request, err := authorized(ctx, method, c.URL+path, c.TokenFile, body)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.Client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK, http.StatusCreated:
		return json.NewDecoder(response.Body).Decode(answer)
	case http.StatusNotFound:
		return fmt.Errorf("%s: %w", path, os.ErrNotExist)
	}
	return fmt.Errorf("the API server answered %s %s with %w", method, path, complaint(response))
}

func authorized(ctx context.Context, method, address, tokenFile string, body []byte) (*http.Request, error) {
	token, err := os.ReadFile(tokenFile)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+string(bytes.TrimSpace(token)))
	return request, nil
}

func complaint(response *http.Response) error {
	text, _ := io.ReadAll(io.LimitReader(response.Body, 512)) // the status is enough
	return fmt.Errorf("%s: %s", response.Status, bytes.TrimSpace(text))
}
