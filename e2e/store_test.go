package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"math/big"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

// selfSigned writes a certificate that is its own authority, for the servers
// and clients of a cluster on loopback.
func selfSigned(t *testing.T, site *harness.Site, name string) (certFile, keyFile string) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
		KeyUsage:    x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv4(127, 0, 0, 2)},
	}
	template.Subject.Organization = []string{name}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		t.Fatal(err)
	}
	return site.Write(name+".pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}))),
		site.Write(name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
}

// requireLogin gives etcd a user who may touch Semel's keys and nothing else.
func requireLogin(t *testing.T, endpoint, certFile, keyFile string) {
	t.Helper()
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)
	admin, err := clientv3.New(clientv3.Config{Endpoints: []string{endpoint}, TLS: &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}}, Logger: zap.NewNop()})
	if err != nil {
		t.Fatal(err)
	}
	defer admin.Close()
	ctx, failure := t.Context(), func(_ any, err error) error { return err }
	if err := errors.Join(
		failure(admin.UserAdd(ctx, "root", "of all")),
		failure(admin.UserGrantRole(ctx, "root", "root")),
		failure(admin.UserAdd(ctx, "semel", "pass word")),
		failure(admin.RoleAdd(ctx, "semel")),
		failure(admin.RoleGrantPermission(ctx, "semel", "/semel/", clientv3.GetPrefixRangeEnd("/semel/"), clientv3.PermissionType(clientv3.PermReadWrite))),
		failure(admin.UserGrantRole(ctx, "semel", "semel")),
		failure(admin.AuthEnable(ctx)),
	); err != nil {
		t.Fatal(err)
	}
}

func TestAClusterWithMutualTLSAndALogin(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	cert, key := selfSigned(t, site, "clients")
	peerCert, peerKey := selfSigned(t, site, "peers")
	cluster := site.Cluster("https", "--cert", cert, "--key", key, "--client-ca", cert, "--peer-cert", peerCert, "--peer-key", peerKey, "--peer-ca", peerCert)
	requireLogin(t, "https://"+cluster.Members[0].Address, cert, key)
	if cluster.Members[0].Probe("/readyz") == "" {
		t.Error("a probe with no certificate is not answered")
	}

	site.Setenv("SEMEL_ETCD", strings.Join(cluster.Addresses(), ","))
	site.Setenv("SEMEL_ETCD_CA", cert)
	stranger := site.Start("calls", "list", "--etcd-cert", peerCert, "--etcd-key", peerKey)
	site.Setenv("SEMEL_ETCD_CERT", cert)
	site.Setenv("SEMEL_ETCD_KEY", key)
	wantExit(t, site, 1, "wants a user", "calls", "list")
	site.Setenv("SEMEL_ETCD_USER", "semel")
	wantExit(t, site, 1, "refused the login", "calls", "list", "--etcd-password-file", site.Write("wrong", "guess"))
	site.Setenv("SEMEL_ETCD_PASSWORD", "pass word")

	api := site.Upstream(nil)
	site.Sidecar().Post(api.URL+"/payments", `{}`, "Semel-Task: t").Want(t, 201, "executed")
	cluster.Leader().Kill()
	other := site.Sidecar("--etcd-password-file", site.Write("right", "\uFEFFpass word\r\n"))
	harness.Eventually(t, "the other two to answer", func() bool {
		return other.Post(api.URL+"/payments", `{}`, "Semel-Task: t").Outcome() == "replayed"
	})
	api.WantCount(1)
	if output := stranger.Wait(); output.Code != 1 || !strings.Contains(output.Stderr, "TLS flags") {
		t.Errorf("with a certificate from another authority: %+v", output)
	}
}

func TestASidecarWithALoginStartsWhileEtcdIsAway(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	store, api := site.Store(), site.Upstream(nil)
	store.Kill()
	site.Setenv("SEMEL_ETCD_PASSWORD", "unheard")
	sidecar := site.Sidecar("--etcd-user", "semel")
	sidecar.Get(api.URL+"/prices").Want(t, 201, "")
	store.Restart()
	harness.Eventually(t, "a guarded call to go through", func() bool { return sidecar.Post(api.URL+"/payments", `{}`).Status == 201 })
	api.WantCount(2)
}

func TestAWrongSecretStopsACommand(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	site.Calls()
	wrong := site.Write("wrong", strings.Repeat("w", 32))
	wantExit(t, site, 1, "secret differs", "calls", "list", "--secret-file", wrong)
	wantExit(t, site, 1, wrong, "proxy", "--listen", "127.0.0.1:0", "--secret-file", wrong)
	wantExit(t, site, 1, "at least 32", "calls", "list", "--secret-file", site.Write("short", "w"))
}

func TestASnapshotCarriesTheLedgerToANewStore(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	site.Setenv("SEMEL_SECRET_FILE", site.Write("secret", strings.Repeat("s", 32)))
	api, file := site.Upstream(nil), filepath.Join(site.Dir, "ledger.db")
	site.Sidecar().Post(api.URL+"/payments", `{}`).Want(t, 201, "executed")
	wantExit(t, site, 0, "Saved", "store", "snapshot", file)
	wantExit(t, site, 1, "nothing was restored", "store", "restore", file)

	// From one machine to a cluster.
	cluster := site.PlanCluster("http")
	for _, member := range cluster.Members {
		wantExit(t, site, 0, "Restored", append([]string{"store", "restore", file}, member.Flags...)...)
	}
	cluster.Start()
	site.Sidecar("--etcd", strings.Join(cluster.Addresses(), ",")).Post(api.URL+"/payments", `{}`).Want(t, 201, "replayed")

	elsewhere := harness.New(t)
	wantExit(t, elsewhere, 0, "Restored", "store", "restore", file)
	elsewhere.Sidecar("--secret-file", filepath.Join(site.Dir, "secret")).Post(api.URL+"/payments", `{}`).Want(t, 201, "replayed")
	api.WantCount(1)
}

func TestLoneStoresNeedOnlyAnAddress(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	addresses := site.PlanCluster("http").Addresses()[:2]
	var stores []*harness.Process
	for _, address := range addresses {
		stores = append(stores, site.Start("store", "--listen", address))
	}
	for i, store := range stores {
		store.WaitLog("store is ready")
		wantExit(t, site, 1, "another store is using", "store", "--listen", addresses[i])
		site.Calls("--etcd", addresses[i])
		if output := store.Stop(); output.Code != 0 || strings.Contains(output.Stderr, "level=ERROR") {
			t.Errorf("%+v", output)
		}
	}
}
