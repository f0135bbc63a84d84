package login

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
	"net/url"
	"strings"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/inplace"
)

const (
	// grantTimeout is generous, because giving up on a grant may lose its tokens.
	grantTimeout = 30 * time.Second

	maxAnswer = 64 << 10
	// assumedLifetime is for an access token whose issuer does not tell.
	assumedLifetime = time.Hour
)

// errRejected means that a refresh token will never work again.
var errRejected = errors.New("the refresh token was already used, has expired or was revoked")

// An issuer is a token endpoint, and the way in which a harness speaks to it.
type issuer struct {
	endpoint, client string
	encode           encoding
	extra            map[string]string // fields beyond the standard three
}

// anthropic and openAI use the public clients that the harnesses ship.
func anthropic(extra map[string]string) *issuer {
	return &issuer{"https://platform.claude.com/v1/oauth/token", "9d1c250a-e61b-44d9-88ed-5944d1962f5e", jsonBody, extra}
}

func openAI(encode encoding, extra map[string]string) *issuer {
	return &issuer{"https://auth.openai.com/oauth/token", "app_EMoamEEZ73f0CkXaXp7hrann", encode, extra}
}

// registeredWithOpenAI is for pi, which registers a client of its own at each login.
func registeredWithOpenAI(client string) *issuer {
	return &issuer{"https://auth.openai.com/api/accounts/oauth/token", client, formBody, map[string]string{"resource": "https://api.openai.com/v1"}}
}

type encoding func(fields map[string]string) (contentType string, body []byte)

func jsonBody(fields map[string]string) (string, []byte) {
	body, _ := json.Marshal(fields) // a map of strings cannot fail
	return "application/json", body
}

func formBody(fields map[string]string) (string, []byte) {
	form := url.Values{}
	for name, value := range fields {
		form.Set(name, value)
	}
	return "application/x-www-form-urlencoded", []byte(form.Encode())
}

// refresh spends the refresh token of old. Tokens that the issuer does not
// replace are carried over. No error repeats text that the issuer chose.
func (i *issuer) refresh(old tokenSet) (tokenSet, error) {
	ctx, cancel := context.WithTimeout(context.Background(), grantTimeout)
	defer cancel()
	request, err := i.request(ctx, old.refresh)
	if err != nil {
		return tokenSet{}, err
	}
	host := request.URL.Host
	asked := time.UnixMilli(time.Now().UnixMilli()) // as precise as a record keeps it
	// Unlike a Client, a transport follows no redirect, which could take the token elsewhere.
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return tokenSet{}, unanswered(host, err)
	}
	defer response.Body.Close()
	body, err := crypto.ReadSecret(response.Body, maxAnswer)
	if err != nil {
		return tokenSet{}, unanswered(host, err)
	}
	defer body.Close()

	var granted tokenSet
	crypto.Discreetly(func() {
		answer := inplace.Parse(body.Bytes())
		switch {
		case response.StatusCode == http.StatusOK && len(answer.Get("access_token").Text()) > 0:
			granted = readGrant(answer, old, asked)
		case isRejection(response.StatusCode, answer.Get("error")):
			err = fmt.Errorf("%s answered that %w", host, errRejected)
		default:
			err = fmt.Errorf("%s answered with status %d and no token", host, response.StatusCode)
		}
	})
	return granted, err
}

func (i *issuer) request(ctx context.Context, refresh crypto.Sealed) (*http.Request, error) {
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
	return request, nil
}

func unanswered(host string, err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s did not answer within %v", host, grantTimeout)
	}
	if _, network := errors.AsType[*net.OpError](err); network {
		return fmt.Errorf("cannot reach %s: %w", host, err)
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("cannot trust %s: %w", host, err)
	}
	return fmt.Errorf("%s gave no proper answer", host) // err itself may quote the answer
}

// isRejection knows the standard error code and OpenAI's own. A 401 needs no
// code: the refresh token is the only credential in the request.
func isRejection(status int, problem inplace.Value) bool {
	code := string(problem.Text())
	if problem.IsObject() {
		code = string(problem.Get("code").Text())
	}
	named := code == "invalid_grant" || strings.HasPrefix(code, "refresh_token_")
	return status == http.StatusUnauthorized || named && status < http.StatusInternalServerError
}

func readGrant(answer inplace.Value, old tokenSet, asked time.Time) tokenSet {
	newOr := func(token crypto.Sealed, field string) crypto.Sealed {
		if fresh := sealString(answer.Get(field)); fresh.Len() > 0 {
			return fresh
		}
		return token
	}
	var lifetime time.Duration
	if seconds, ok := number(answer.Get("expires_in")); ok {
		lifetime = time.Duration(min(seconds, 1e9)) * time.Second
	}
	// The token's own claim may shorten that. One in the past means that our clock is wrong.
	claimed, _ := jwtClaims(answer.Get("access_token"))
	if left := claimed.Sub(asked); left > 0 && (lifetime == 0 || left < lifetime) {
		lifetime = left
	}
	return tokenSet{
		access:   sealString(answer.Get("access_token")),
		refresh:  newOr(old.refresh, "refresh_token"),
		id:       newOr(old.id, "id_token"),
		replaced: old.access,
		spent:    old.refresh,
		issued:   asked,
		expires:  asked.Add(cmp.Or(lifetime, assumedLifetime)),
	}
}
