package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/semel-proxy/semel/cmd/semel/internal/launcher"
	"github.com/semel-proxy/semel/cmd/semel/internal/state"
)

// patience is how long a command that cannot work without the store waits for it.
const patience = 5 * time.Second

// secret returns the secret and the file that it came from.
func (f *commonFlags) secret() (secret []byte, path string, err error) {
	if path = f.secretFile; path == "" {
		dir, err := f.stateFolder()
		if err != nil {
			return nil, "", err
		}
		if path, err = state.SecretPath(dir); err != nil {
			return nil, "", err
		}
	}
	secret, err = state.ReadSecret(path)
	return secret, path, err
}

// connect returns a client of the cluster that --etcd names, which may be
// away, or else of the state folder's store, which is then running.
func (f *commonFlags) connect(ctx context.Context) (*launcher.Connection, error) {
	cluster := f.etcd
	if len(cluster.Endpoints) > 0 {
		var err error
		if cluster.Password, err = f.etcdPassword(); err != nil {
			return nil, err
		}
		return launcher.Dial(cluster)
	}
	// Falling back on a local store would hide the fleet's records from this process.
	if cluster.CA+cluster.Cert+cluster.Key+cluster.User+f.etcdPasswordFile != "" {
		return nil, usagef("etcd's TLS and login flags need --etcd")
	}
	dir, err := f.stateFolder()
	if err != nil {
		return nil, err
	}
	return launcher.Join(ctx, dir, f.logger())
}

// etcdPassword has no flag of its own, since other users can read a command line.
func (f *commonFlags) etcdPassword() (string, error) {
	password := os.Getenv("SEMEL_ETCD_PASSWORD")
	if f.etcdPasswordFile != "" {
		content, err := os.ReadFile(f.etcdPasswordFile)
		if err != nil {
			return "", fmt.Errorf("--etcd-password-file: %w", err)
		}
		password = string(state.Line(content))
	}
	switch {
	case f.etcd.User != "" && password == "":
		return "", usagef("--etcd-user needs a password, in --etcd-password-file or SEMEL_ETCD_PASSWORD")
	case f.etcd.User == "" && password != "":
		return "", usagef("a password for etcd needs --etcd-user")
	}
	return password, nil
}

// newSharedStoreCommand is how the launcher runs this binary as a state
// folder's store. Nobody types it.
func newSharedStoreCommand() *cobra.Command {
	return &cobra.Command{
		Use:    launcher.ServeCommand + " DIR",
		Hidden: true,
		Args:   oneArgument("the store's folder"),
		RunE: func(command *cobra.Command, args []string) error {
			ctx, stop := untilSignal(command.Context())
			defer stop()
			return launcher.Serve(ctx, args[0], slog.New(slog.NewTextHandler(os.Stderr, nil)))
		},
	}
}
