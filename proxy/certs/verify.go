package certs

import (
	"crypto/x509"
	"time"
)

// Verify signs a certificate and checks it as a client would. It returns when
// the authority expires.
func (a *Authority) Verify() (time.Time, error) {
	const host = "check.invalid"
	signed, err := a.Leaf(host)
	if err != nil {
		return time.Time{}, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(a.cert)
	_, err = signed.Leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: roots})
	return a.cert.NotAfter, err
}
