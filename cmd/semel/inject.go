package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/semel-proxy/semel/proxy/certs"
	"github.com/semel-proxy/semel/proxy/control/injector"
)

// The defaults are those of the chart, installed as semel in semel-system.
const (
	defaultImage      = "ghcr.io/semel-proxy/semel:0.1.0"
	defaultControlURL = "https://semel-control.semel-system.svc:8443"
)

func newInjectCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "inject -f FILE",
		Short: "Add the sidecar to Kubernetes manifests",
		Long: `Add the sidecar to every pod and pod template in a file, as the chart's webhook
would, and print the result. Those marked semel.dev/inject: disabled are left
alone. The sidecars get their policy and credentials from semel control.`,
		Example: `  semel inject -f agent.yaml --image registry.example/semel:0.1.0 --control-ca ca.crt

  # With the settings of an installed chart.
  kubectl -n semel-system exec -i deploy/semel-control -- semel inject -f - < agent.yaml`,
	}
	file := command.Flags().StringP("file", "f", "", "the `FILE` of YAML or JSON manifests, or - for standard input")
	flags := addInjectionFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		config, err := flags.config()
		if err != nil {
			return err
		}
		manifests, err := readManifests(*file, command.InOrStdin())
		if err != nil {
			return err
		}
		rewritten, reports, err := config.Rewrite(manifests)
		if err != nil {
			return fmt.Errorf("%s: %w", *file, err)
		}
		reportInjection(command.ErrOrStderr(), reports, config)
		_, err = command.OutOrStdout().Write(rewritten)
		return err
	}
	return command
}

func readManifests(file string, stdin io.Reader) ([]byte, error) {
	switch file {
	case "":
		return nil, usagef("name the manifests with -f")
	case "-":
		return io.ReadAll(stdin)
	}
	return os.ReadFile(file)
}

func reportInjection(w io.Writer, reports []injector.Report, config injector.Config) {
	injected := false
	for _, report := range reports {
		if report.Skipped != nil {
			fmt.Fprintf(w, "skipped %q: %s\n", report.Workload, report.Skipped)
			continue
		}
		fmt.Fprintf(w, "injected %q\n", report.Workload)
		injected = true
	}
	switch {
	case len(reports) == 0:
		fmt.Fprintln(w, "found no pod or pod template")
	case injected && config.ControlCA == "":
		fmt.Fprintf(w, "With no --control-ca, the pods need a ConfigMap %s in their namespace, with semel control's ca.crt.\n", injector.CAConfigMap)
	}
}

// injectionFlags describe the sidecars that semel inject and the webhook add.
type injectionFlags struct {
	injector.Config
	capture                 choice
	controlCA, amounts, env string
}

func addInjectionFlags(command *cobra.Command) *injectionFlags {
	f := &injectionFlags{capture: choice{value: string(injector.Redirect), accepted: []string{string(injector.Redirect), string(injector.Env)}}}
	flags := command.Flags()
	flags.StringVar(&f.Image, "image", defaultImage, "the sidecar's `IMAGE`")
	flags.StringVar(&f.PullPolicy, "image-pull-policy", "", "its pull `POLICY`: Always, IfNotPresent or Never")
	flags.StringSliceVar(&f.PullSecrets, "image-pull-secret", nil, "the `NAME` of a pull secret to add to pods")
	flags.Var(&f.capture, "capture", "the `WAY` for pods that do not choose: redirect, or env where NET_ADMIN is forbidden")
	flags.StringVar(&f.ControlURL, "control-url", defaultControlURL, "the `URL` at which pods reach semel control's --injector address")
	flags.StringVar(&f.controlCA, "control-ca", "", "a PEM `FILE` with the authority of the certificate at that URL")
	flags.StringVar(&f.amounts, "sidecar-resources", "", "the sidecar's requests and limits, as `YAML` or JSON")
	flags.StringVar(&f.env, "sidecar-env", "", "further variables for the sidecar, as a `YAML` or JSON map")
	return f
}

// config reads the authority's file anew, since it may be renewed.
func (f *injectionFlags) config() (injector.Config, error) {
	config := f.Config
	config.Capture = injector.Capture(f.capture.value)
	if !strings.HasPrefix(config.ControlURL, "https://") {
		return config, usagef("--control-url %q does not begin with https://", config.ControlURL)
	}
	if err := yaml.Unmarshal([]byte(f.amounts), &config.Resources); err != nil {
		return config, usagef("--sidecar-resources %q is not like {requests: {cpu: 10m, memory: 64Mi}}", f.amounts)
	}
	if err := yaml.Unmarshal([]byte(f.env), &config.Env); err != nil {
		return config, usagef("--sidecar-env is not like {NAME: value}") // the text may hold a password
	}
	if f.controlCA == "" {
		return config, nil
	}
	// Only certificates are copied into pods, whatever else the file holds.
	var authority certs.Bundle
	if err := authority.AddFile(f.controlCA); err != nil {
		return config, fmt.Errorf("--control-ca: %w", err)
	}
	config.ControlCA = string(authority.PEM())
	return config, nil
}
