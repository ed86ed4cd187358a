package e2e

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/xds"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

func openBank(t *testing.T) (*grpcBank, string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	bank, server := &grpcBank{gate: harness.NewGate(t)}, grpc.NewServer()
	bank.gate.Open()
	pb.RegisterTestServiceServer(server, bank)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return bank, listener.Addr().String()
}

// The client is grpc-go's own, and knows only semel control's address.
func TestXDSClientsFollowThePolicyThroughReload(t *testing.T) {
	t.Parallel()
	guarded, guardedAt := openBank(t)
	other, otherAt := openBank(t)
	site := harness.New(t)
	const policy = `routes: [{name: bank, match: {protocol: grpc, host: [%s]}}]`
	site.Policy(fmt.Sprintf(policy, `"`+guardedAt+`"`))
	sidecar := site.Sidecar()
	control := site.Start("control", "--listen", "127.0.0.1:0", "--xds", "127.0.0.1:0", "--xds-sidecar", strings.TrimPrefix(sidecar.URL, "http://"), "--log-format", "json")
	var ready struct{ XDS string }
	control.Logged("control is ready", &ready)

	resolver, err := xds.NewXDSResolverWithConfigForTesting(fmt.Appendf(nil, `{
		"xds_servers": [{"server_uri": %q, "channel_creds": [{"type": "insecure"}], "server_features": ["xds_v3"]}],
		"node": {"id": "agent"}}`, ready.XDS))
	if err != nil {
		t.Fatal(err)
	}
	payer := func(address string) func(what string) string {
		conn, err := grpc.NewClient("xds:///"+address, grpc.WithResolvers(resolver), grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		return func(what string) string {
			ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
			defer cancel()
			var header metadata.MD
			if _, err := pb.NewTestServiceClient(conn).UnaryCall(ctx, grpcPayment(what), grpc.Header(&header)); err != nil {
				return err.Error()
			}
			return strings.Join(header.Get("semel-outcome"), "")
		}
	}
	payGuarded, payOther := payer(guardedAt), payer(otherAt)

	if marks := payGuarded("rent") + " " + payGuarded("rent"); marks != "executed replayed" || guarded.runs.Load() != 1 {
		t.Errorf("the guarded host ran %d calls, marked %q", guarded.runs.Load(), marks)
	}
	if marks := payOther("rent") + payOther("rent"); marks != "" || other.runs.Load() != 2 {
		t.Errorf("the other host ran %d calls, marked %q", other.runs.Load(), marks)
	}

	site.Policy(fmt.Sprintf(policy, `"`+otherAt+`"`))
	harness.Eventually(t, "the new route", func() bool { return payOther("tax") == "executed" })
	before := other.runs.Load()
	if mark := payOther("tax"); mark != "replayed" || other.runs.Load() != before {
		t.Errorf("after the reload, a repeat is marked %q", mark)
	}

	// A host that is no longer guarded does not need the sidecar at all.
	sidecar.Stop()
	harness.Eventually(t, "the old route to go", func() bool { return payGuarded("rent") == "" })
	if output := control.Stop(); output.Code != 0 || strings.Contains(output.Stderr, "rejected") {
		t.Errorf("control ended with %+v", output)
	}
}
