package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

const allGRPC = `routes: [{name: bank, match: {protocol: grpc}}]`

// grpcBank numbers its executions. A payload that is a number is a status to fail with.
type grpcBank struct {
	pb.UnimplementedTestServiceServer
	gate      *harness.Gate
	runs      atomic.Int32
	deadlines atomic.Int32
}

func (b *grpcBank) UnaryCall(ctx context.Context, request *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	if _, limited := ctx.Deadline(); limited {
		b.deadlines.Add(1)
	}
	receipt := fmt.Sprint("receipt ", b.runs.Add(1))
	b.gate.Wait()
	if code, err := strconv.Atoi(string(request.GetPayload().GetBody())); err == nil {
		return nil, status.Error(codes.Code(code), "no 100%")
	}
	return &pb.SimpleResponse{Username: receipt}, grpc.SetTrailer(ctx, metadata.Pairs("receipt", receipt))
}

func (b *grpcBank) StreamingOutputCall(request *pb.StreamingOutputCallRequest, stream pb.TestService_StreamingOutputCallServer) error {
	b.runs.Add(1)
	for range request.GetResponseParameters() {
		if err := stream.Send(&pb.StreamingOutputCallResponse{}); err != nil {
			return err
		}
	}
	b.gate.Wait()
	return nil
}

func (b *grpcBank) FullDuplexCall(stream pb.TestService_FullDuplexCallServer) error {
	b.runs.Add(1)
	for {
		request, err := stream.Recv()
		if err != nil {
			return nil //nolint:nilerr // the caller has finished
		}
		if err := stream.Send(&pb.StreamingOutputCallResponse{Payload: request.GetPayload()}); err != nil {
			return err
		}
	}
}

// startGRPC returns a bank with a closed gate, and a client that reaches it through a sidecar.
func startGRPC(t *testing.T, policy string) (*harness.Site, *grpcBank, pb.TestServiceClient) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	bank, server := &grpcBank{gate: harness.NewGate(t)}, grpc.NewServer()
	pb.RegisterTestServiceServer(server, bank)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	site := harness.New(t)
	site.Policy(policy)
	sidecar := site.Sidecar("--upstream", "http://"+listener.Addr().String())
	conn, err := grpc.NewClient(strings.TrimPrefix(sidecar.URL, "http://"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return site, bank, pb.NewTestServiceClient(conn)
}

func grpcPayment(text string) *pb.SimpleRequest {
	return &pb.SimpleRequest{Payload: &pb.Payload{Body: []byte(text)}}
}

func TestGRPCUnaryCalls(t *testing.T) {
	t.Parallel()
	site, bank, client := startGRPC(t, allGRPC)

	t.Run("a caller that gives up gets the result at its next try", func(t *testing.T) {
		ctx, giveUp := context.WithTimeout(t.Context(), harness.Patience)
		go func() { _, _ = client.UnaryCall(ctx, grpcPayment("rent")) }()
		harness.Eventually(t, "the call to arrive", func() bool { return bank.runs.Load() == 1 })
		giveUp()
		bank.gate.Open()
		site.WaitCall("succeeded")

		var header, trailer metadata.MD
		reply, err := client.UnaryCall(t.Context(), grpcPayment("rent"), grpc.UseCompressor(gzip.Name), grpc.Header(&header), grpc.Trailer(&trailer))
		if reply.GetUsername() != "receipt 1" || fmt.Sprint(header["semel-outcome"], trailer["receipt"]) != "[replayed] [receipt 1]" {
			t.Errorf("got %v, %v with %v and %v", reply, err, header, trailer)
		}
		if bank.deadlines.Load() > 0 {
			t.Error("the upstream was given the caller's deadline")
		}
	})
	t.Run("another message executes", func(t *testing.T) {
		if reply, err := client.UnaryCall(t.Context(), grpcPayment("water"), grpc.UseCompressor(gzip.Name)); reply.GetUsername() != "receipt 2" {
			t.Errorf("got %v, %v", reply, err)
		}
	})
	t.Run("a call that was turned away executes anew", func(t *testing.T) {
		before := bank.runs.Load()
		for range 2 {
			if _, err := client.UnaryCall(t.Context(), grpcPayment("9")); !errors.Is(err, status.Error(codes.FailedPrecondition, "no 100%")) {
				t.Errorf("got %v", err)
			}
		}
		if runs := bank.runs.Load() - before; runs != 2 {
			t.Errorf("%d executions, want 2", runs)
		}
	})
	t.Run("a call that may have happened is refused", func(t *testing.T) {
		before := bank.runs.Load()
		if _, err := client.UnaryCall(t.Context(), grpcPayment("13")); status.Code(err) != codes.Internal {
			t.Errorf("the first caller got %v", err)
		}
		_, err := client.UnaryCall(t.Context(), grpcPayment("13"))
		details := status.Convert(err).Details()
		if status.Code(err) != codes.Unknown || len(details) != 1 || details[0].(*errdetails.ErrorInfo).GetReason() != "OUTCOME_UNKNOWN" {
			t.Errorf("the duplicate got %v with %v", err, details)
		}
		if runs := bank.runs.Load() - before; runs != 1 {
			t.Errorf("%d executions, want 1", runs)
		}
	})
}

func TestGRPCPassesUndeclared(t *testing.T) {
	t.Parallel()
	_, bank, client := startGRPC(t, `routes: [{name: other, match: {name: grpc.testing.TestService/EmptyCall}}]`)
	bank.gate.Open()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	for _, want := range []string{"receipt 1", "receipt 2"} {
		if reply, err := client.UnaryCall(ctx, grpcPayment("rent")); reply.GetUsername() != want {
			t.Errorf("got %v, %v; want %s", reply, err, want)
		}
	}
	if _, err := client.UnaryCall(ctx, grpcPayment("5")); status.Code(err) != codes.NotFound || bank.deadlines.Load() != 3 {
		t.Errorf("got %v, and %d calls had their deadline", err, bank.deadlines.Load())
	}
}

func TestGRPCStreamsPassABroadRoute(t *testing.T) {
	t.Parallel()
	_, bank, client := startGRPC(t, allGRPC)
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}

	chat, err := client.FullDuplexCall(ctx)
	must(err)
	for _, word := range []string{"ping", "pong"} {
		must(chat.Send(&pb.StreamingOutputCallRequest{Payload: &pb.Payload{Body: []byte(word)}}))
		if echo, err := chat.Recv(); string(echo.GetPayload().GetBody()) != word {
			t.Fatalf("got %v, %v", echo, err)
		}
	}
	must(chat.CloseSend())

	// Equal watches, each of which gets its messages while the others are open.
	var watches []pb.TestService_StreamingOutputCallClient
	for range 2 {
		watch, err := client.StreamingOutputCall(ctx, &pb.StreamingOutputCallRequest{ResponseParameters: []*pb.ResponseParameters{{}, {}}})
		must(err)
		for range 2 {
			_, err = watch.Recv()
			must(err)
		}
		watches = append(watches, watch)
	}
	bank.gate.Open()
	for _, watch := range watches {
		if _, err := watch.Recv(); !errors.Is(err, io.EOF) {
			t.Errorf("a watch ended with %v", err)
		}
	}
	if runs := bank.runs.Load(); runs != 3 {
		t.Errorf("%d streams reached the upstream, want 3", runs)
	}
}

func TestGRPCOverTLSThroughAForwardProxy(t *testing.T) {
	t.Parallel()
	site, bank, server := harness.New(t), &grpcBank{gate: harness.NewGate(t)}, grpc.NewServer()
	site.Policy(allGRPC)
	bank.gate.Open()
	pb.RegisterTestServiceServer(server, bank)
	upstream, sidecar := site.TLSUpstream(server.ServeHTTP), site.Sidecar()
	trust, err := credentials.NewClientTLSFromFile(sidecar.CA, "")
	if err != nil {
		t.Fatal(err)
	}
	// The client's own proxy support leaves loopback out.
	tunnel := func(ctx context.Context, target string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", strings.TrimPrefix(sidecar.URL, "http://"))
		if err == nil {
			fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", target)
			_, err = http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: http.MethodConnect})
		}
		return conn, err
	}
	conn, err := grpc.NewClient("passthrough:"+upstream.Host, grpc.WithTransportCredentials(trust), grpc.WithContextDialer(tunnel))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	for range 2 {
		if reply, err := pb.NewTestServiceClient(conn).UnaryCall(t.Context(), grpcPayment("rent")); reply.GetUsername() != "receipt 1" {
			t.Errorf("got %v, %v", reply, err)
		}
	}
	upstream.WantCount(1)
}
