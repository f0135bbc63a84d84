package broker

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
)

// A refusal is an answer of the proxy's own.
type refusal struct {
	status int
	reason string
}

func refuse(status int, format string, args ...any) *refusal {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

func unreachable(host pack.Host, err error) *refusal {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return refuse(http.StatusBadGateway, "the certificate of %s is not trusted, so nothing was sent (%v); "+
			"if a private CA signed it, name that in SSL_CERT_FILE when you start envofs", host, err)
	}
	return refuse(http.StatusBadGateway, "cannot reach %s: %v", host, err)
}

func (r *refusal) Error() string { return r.reason }

const refusalPrefix = "envofs: "

func (r *refusal) line() string { return refusalPrefix + message.ForTerminal(r.reason) }

// send answers an ordinary request.
func (r *refusal) send(w http.ResponseWriter) {
	if r.status == http.StatusProxyAuthRequired {
		w.Header().Set("Proxy-Authenticate", challenge)
	}
	http.Error(w, r.line(), r.status)
}

const challenge = `Basic realm="envofs"`

// writeTo answers a CONNECT. The reason is in the status line too, since clients show no more than that.
func (r *refusal) writeTo(conn io.Writer) {
	line := r.line()
	var text strings.Builder
	fmt.Fprintf(&text, "HTTP/1.1 %d %s\r\n", r.status, line)
	if r.status == http.StatusProxyAuthRequired {
		text.WriteString("Proxy-Authenticate: " + challenge + "\r\n")
	}
	fmt.Fprintf(&text, "Content-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s\n", len(line)+1, line)
	_, _ = io.WriteString(conn, text.String()) // the client may have left
}
