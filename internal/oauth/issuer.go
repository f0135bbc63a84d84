package oauth

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"time"

	"github.com/envofs/envofs/crypto"
)

// IssuerVariable names a loopback server that stands in for every issuer.
const IssuerVariable = "ENVOFS_OAUTH_ISSUER"

const (
	// Timeout is generous, because giving up on a grant may lose its tokens.
	Timeout = 30 * time.Second

	maxAnswer = 64 << 10
	// assumedLifetime is for an access token whose issuer does not tell.
	assumedLifetime = time.Hour
)

// ErrRejected means that a refresh token will never work again.
var ErrRejected = errors.New("the refresh token was already used, has expired or was revoked")

// An Issuer is a token endpoint, and the way in which a harness speaks to it.
type Issuer struct {
	endpoint, client string
	encode           encoding
	extra            map[string]string // fields beyond the standard three
}

// The clients are the public ones that the harnesses ship.

func anthropic(extra map[string]string) *Issuer {
	return &Issuer{"https://platform.claude.com/v1/oauth/token", "9d1c250a-e61b-44d9-88ed-5944d1962f5e", jsonBody, extra}
}

func openAI(encode encoding, extra map[string]string) *Issuer {
	return &Issuer{"https://auth.openai.com/oauth/token", "app_EMoamEEZ73f0CkXaXp7hrann", encode, extra}
}

// registeredWithOpenAI is for pi, which registers a client of its own at each login.
func registeredWithOpenAI(client string) *Issuer {
	return &Issuer{"https://auth.openai.com/api/accounts/oauth/token", client, formBody, map[string]string{"resource": "https://api.openai.com/v1"}}
}

type encoding func(fields map[string]string) (contentType string, body []byte)

func jsonBody(fields map[string]string) (string, []byte) {
	body, _ := json.Marshal(fields) // strings always can be
	return "application/json", body
}

func formBody(fields map[string]string) (string, []byte) {
	form := url.Values{}
	for name, value := range fields {
		form.Set(name, value)
	}
	return "application/x-www-form-urlencoded", []byte(form.Encode())
}

// Refresh spends the refresh token of old. Tokens that the issuer does not
// replace are carried over. No error repeats text that the issuer chose.
func (i *Issuer) Refresh(old Tokens) (Tokens, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	request, err := i.request(ctx, old.Refresh)
	if err != nil {
		return Tokens{}, err
	}
	host, asked := request.URL.Host, time.UnixMilli(time.Now().UnixMilli())
	// Unlike a Client, a transport follows no redirect, which could take the token elsewhere.
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return Tokens{}, unanswered(host, err)
	}
	defer response.Body.Close()
	body, err := crypto.ReadSecret(response.Body, maxAnswer)
	if err != nil {
		return Tokens{}, unanswered(host, err)
	}
	defer body.Close()

	var granted Tokens
	crypto.Discreetly(func() {
		switch answer := parseJSON(body.Bytes()); {
		case response.StatusCode == http.StatusOK && len(answer.get("access_token").text()) > 0:
			granted = readGrant(answer, old, asked)
		case response.StatusCode < http.StatusInternalServerError && isRejection(answer.get("error")):
			err = fmt.Errorf("%s answered that %w", host, ErrRejected)
		default:
			err = fmt.Errorf("%s answered with status %d and no token", host, response.StatusCode)
		}
	})
	return granted, err
}

func (i *Issuer) request(ctx context.Context, refresh crypto.Sealed) (*http.Request, error) {
	token := refresh.Open()
	defer token.Close()
	fields := map[string]string{"grant_type": "refresh_token", "refresh_token": string(token.Bytes()), "client_id": i.client}
	maps.Copy(fields, i.extra)
	maps.DeleteFunc(fields, func(_, value string) bool { return value == "" })
	contentType, body := i.encode(fields)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, i.endpoint, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", contentType)
	request.Header.Set("User-Agent", "envofs")
	request.Close = true // an idle connection would keep the tokens in its buffers
	if standIn := os.Getenv(IssuerVariable); standIn != "" {
		to, err := url.Parse(standIn)
		if err != nil || !isLoopback(to.Hostname()) {
			return nil, errors.New(IssuerVariable + " is not a URL with a loopback address, such as http://127.0.0.1:8080")
		}
		request.URL.Scheme, request.URL.Host = to.Scheme, to.Host
	}
	return request, nil
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback()
}

func unanswered(host string, err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s did not answer within %v", host, Timeout)
	}
	if _, network := errors.AsType[*net.OpError](err); network {
		return fmt.Errorf("cannot reach %s: %w", host, err)
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("cannot trust %s: %w", host, err)
	}
	return fmt.Errorf("%s gave no proper answer", host) // err may quote it
}

// isRejection knows the standard error code, and OpenAI's own.
func isRejection(problem value) bool {
	code := problem.text()
	if problem.is('{') {
		code = problem.get("code").text()
	}
	return string(code) == "invalid_grant" || bytes.HasPrefix(code, []byte("refresh_token_"))
}

func readGrant(answer value, old Tokens, asked time.Time) Tokens {
	replacing := func(token crypto.Sealed, field string) crypto.Sealed {
		if fresh := answer.get(field).seal(); fresh.Len() > 0 {
			return fresh
		}
		return token
	}
	// The shorter of two lifetimes holds. The claim's is wrong if our clock is.
	var lifetime time.Duration
	if seconds, ok := answer.get("expires_in").number(); ok {
		lifetime = time.Duration(min(seconds, 1e9)) * time.Second
	}
	claimed, _ := answer.get("access_token").claims()
	if left := claimed.Sub(asked); left > 0 && (lifetime == 0 || left < lifetime) {
		lifetime = left
	}
	return Tokens{
		Access:   answer.get("access_token").seal(),
		Refresh:  replacing(old.Refresh, "refresh_token"),
		ID:       replacing(old.ID, "id_token"),
		Replaced: old.Access,
		Issued:   asked,
		Expires:  asked.Add(cmp.Or(lifetime, assumedLifetime)),
	}
}
