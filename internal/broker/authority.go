package broker

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/envofs/envofs/pack"
)

// An Authority is a CA that can vouch only for some hosts.
//
// A running process loads no new root. So when the bound hosts change, later
// commands get a new Authority for all of them. A client's password tells the
// broker which one it trusts, and other hosts stay tunnelled for that client.
type Authority struct {
	Hosts pack.Hosts
	// Password admits a client to the broker, and keeps other local users out.
	Password    string
	Certificate []byte // in PEM
	// Key must reach no disk and no command.
	Key []byte
}

const (
	day = 24 * time.Hour
	// clockSkew allows for a virtual machine whose clock is behind.
	clockSkew     = day
	authorityLife = 3650 * day
	leafLife      = 30 * day
)

// NewAuthority returns an Authority with a new key and password.
func NewAuthority(hosts pack.Hosts) (Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Authority{}, err
	}
	template := &x509.Certificate{
		// OpenSSL finds a root by its subject, and a nested run has two of these.
		Subject:   pkix.Name{CommonName: "envofs broker " + rand.Text()[:10]},
		NotBefore: time.Now().Add(-clockSkew),
		NotAfter:  time.Now().Add(authorityLife),
		KeyUsage:  x509.KeyUsageCertSign,

		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
	constrain(template, hosts)
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return Authority{}, fmt.Errorf("cannot make the broker's CA: %w", err)
	}
	scalar, err := key.Bytes()
	if err != nil {
		return Authority{}, err
	}
	return Authority{hosts, rand.Text(), pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: der}), scalar}, nil
}

// constrain limits a CA to hosts and the names below them, which X.509 does not tell apart.
func constrain(ca *x509.Certificate, hosts pack.Hosts) {
	ca.PermittedDNSDomainsCritical = true
	for _, host := range hosts {
		if ip := parseIP(host.Name); ip != nil {
			ca.PermittedIPRanges = append(ca.PermittedIPRanges, &net.IPNet{IP: ip, Mask: net.CIDRMask(8*len(ip), 8*len(ip))})
		} else if !slices.Contains(ca.PermittedDNSDomains, host.Name) {
			ca.PermittedDNSDomains = append(ca.PermittedDNSDomains, host.Name)
		}
	}
	// A kind of name that has no constraint would be free.
	if ca.PermittedDNSDomains == nil {
		ca.PermittedDNSDomains = []string{"invalid"}
	}
	if ca.PermittedIPRanges == nil {
		for _, size := range []int{net.IPv4len, net.IPv6len} {
			ca.ExcludedIPRanges = append(ca.ExcludedIPRanges, &net.IPNet{IP: make(net.IP, size), Mask: make(net.IPMask, size)})
		}
	}
}

// parseIP returns an address in its shortest form, or nil for a domain name.
func parseIP(name string) net.IP {
	ip := net.ParseIP(name)
	if short := ip.To4(); short != nil {
		return short
	}
	return ip
}

// An issuer is an Authority at work.
type issuer struct {
	hosts    pack.Hosts
	password string
	root     *x509.Certificate
	key      *ecdsa.PrivateKey

	mu     sync.Mutex
	leaves map[string]leaf
}

type leaf struct {
	config  *tls.Config
	renewAt time.Time
}

func newIssuer(authority Authority) (*issuer, error) {
	block, _ := pem.Decode(authority.Certificate)
	if block == nil || authority.Password == "" {
		return nil, errors.New("the broker's CA lacks its certificate or its password")
	}
	root, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil, err
	}
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), authority.Key)
	if err != nil {
		return nil, err
	}
	return &issuer{hosts: authority.Hosts, password: authority.Password, root: root, key: key, leaves: map[string]leaf{}}, nil
}

// serverConfig returns what the broker needs to answer as the named host.
func (i *issuer) serverConfig(name string) (*tls.Config, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	now := time.Now().Round(0) // the monotonic clock stops while a laptop sleeps
	if known := i.leaves[name]; now.Before(known.renewAt) {
		return known.config, nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{Organization: []string{"envofs broker"}},
		NotBefore:   now.Add(-clockSkew),
		NotAfter:    now.Add(leafLife),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if ip := parseIP(name); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{name}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, i.root, key.Public(), i.key)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
		NextProtos:   []string{"h2", "http/1.1"},
		MinVersion:   tls.VersionTLS12,
		// These connections never leave the machine. Post-quantum keys, tickets
		// and small first records would only cost time and memory.
		CurvePreferences:            []tls.CurveID{tls.X25519, tls.CurveP256},
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}
	const mostLeaves = 256 // a wildcard has no end of names
	if len(i.leaves) >= mostLeaves {
		clear(i.leaves)
	}
	i.leaves[name] = leaf{config, now.Add(leafLife / 2)}
	return config, nil
}
