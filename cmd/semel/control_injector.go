package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/semel-proxy/semel/proxy/control/injector"
	"github.com/semel-proxy/semel/proxy/control/provision"
)

// repackEvery is how soon a new policy or a renewed certificate goes out to sidecars.
const repackEvery = time.Second

type webhookFlags struct {
	*injectionFlags
	address, cert, key, upstreamCA string
	namespaces                     []string
}

func addWebhookFlags(command *cobra.Command) *webhookFlags {
	f := &webhookFlags{injectionFlags: addInjectionFlags(command)}
	flags := command.Flags()
	flags.StringVar(&f.address, "injector", "", "an `ADDR` for the Kubernetes webhook (/inject) and for injected sidecars, with TLS")
	flags.StringVar(&f.cert, "injector-cert", "", "a PEM `FILE` with that address's certificate")
	flags.StringVar(&f.key, "injector-key", "", "a PEM `FILE` with that certificate's key")
	flags.StringSliceVar(&f.namespaces, "allow-namespace", nil, "give the store's credentials only to sidecars in these `NAMESPACES` (default: all)")
	flags.StringVar(&f.upstreamCA, "upstream-ca", "", "a PEM `FILE` of authorities to trust for upstreams, besides the system's")
	return f
}

func (c *control) startInjector(ctx context.Context, f *webhookFlags) error {
	if f.address == "" {
		return nil
	}
	if f.cert == "" || f.key == "" {
		return usagef("--injector needs --injector-cert and --injector-key")
	}
	// Read for each connection, so that a renewed certificate needs no restart.
	certificate := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(f.cert, f.key)
		return &pair, err
	}
	if _, err := certificate(nil); err != nil {
		return fmt.Errorf("--injector-cert and --injector-key: %w", err)
	}
	if _, err := f.config(); err != nil {
		return err
	}
	kits, err := c.provisioner(ctx, f)
	if err != nil {
		return err
	}
	listener, err := c.listen("injector", f.address)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /inject", &injector.Webhook{Config: f.config, Log: c.log})
	mux.Handle("GET "+provision.Path, kits)
	c.serve(ctx, tls.NewListener(listener, &tls.Config{GetCertificate: certificate, MinVersion: tls.VersionTLS12}), mux)
	return nil
}

// provisioner passes this process's own policy and credentials on to sidecars.
func (c *control) provisioner(ctx context.Context, f *webhookFlags) (http.Handler, error) {
	cluster, err := provision.InCluster(f.namespaces)
	if err == nil && len(c.flags.etcd.Endpoints) == 0 {
		err = errors.New("without --etcd there is no store that pods can reach")
	}
	if err != nil {
		c.log.Warn("pods will be injected, but their sidecars must get the policy and credentials from another semel control", "reason", err)
		return http.NotFoundHandler(), nil
	}
	kit, err := c.pack(f.upstreamCA)
	if err != nil {
		return nil, err
	}
	server := &provision.Server{Admit: cluster.Admit, Log: c.log}
	server.Publish(kit)
	c.group.Go(func() error {
		for failing := false; ; {
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(repackEvery):
			}
			kit, err := c.pack(f.upstreamCA)
			if err == nil {
				server.Publish(kit)
			} else if !failing {
				c.log.Error("sidecars keep their previous policy and credentials", "error", err)
			}
			failing = err != nil
		}
	})
	return server, nil
}

func (c *control) pack(upstreamCA string) (provision.Kit, error) {
	secret, _, secretErr := c.flags.secret()
	password, passwordErr := c.flags.etcdPassword()
	failures := []error{secretErr, passwordErr}
	read := func(file string) []byte {
		if file == "" {
			return nil
		}
		content, err := os.ReadFile(file)
		failures = append(failures, err)
		return content
	}
	etcd := c.flags.etcd
	kit := provision.Kit{
		Policy: c.policy.Text(), Secret: secret, Roots: read(upstreamCA),
		Etcd: provision.Etcd{
			Endpoints: etcd.Endpoints, User: etcd.User, Password: []byte(password),
			CA: read(etcd.CA), Cert: read(etcd.Cert), Key: read(etcd.Key),
		},
	}
	return kit, errors.Join(failures...)
}
