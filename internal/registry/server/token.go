package server

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
)

// A Scope says what a token may do.
type Scope string

// The scopes. The API has nothing that is for Admin alone.
const (
	Pull  Scope = "pull"
	Push  Scope = "push"
	Admin Scope = "admin"
)

const maxName = 100

// A Token is all that is known of a token but its secret.
type Token struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	Scope Scope  `json:"scope"`
	// Only confines the token to "project" or to "project/environment".
	Only      string    `json:"only,omitempty"`
	CreatedAt time.Time `json:"createdAt"`
	ExpiresAt time.Time `json:"expiresAt"`
}

// Validate checks the fields that a person chooses.
func (t Token) Validate() error {
	if t.Name == "" || len(t.Name) > maxName || message.ForTerminal(t.Name) != t.Name {
		return fmt.Errorf("a token's name is one line of 1 to %d bytes", maxName)
	}
	if t.Scope != Pull && t.Scope != Push && t.Scope != Admin {
		return fmt.Errorf("the scope %q is not pull, push or admin", t.Scope)
	}
	if t.Only != "" {
		ref := t.Only
		if !strings.Contains(ref, "/") {
			ref += "/any"
		}
		if _, err := pack.ParseRef(ref); err != nil {
			return fmt.Errorf("%q is neither PROJECT nor PROJECT/ENVIRONMENT", t.Only)
		}
	}
	return nil
}

// Expired reports whether the token's time is up.
func (t Token) Expired() bool { return !time.Now().Before(t.ExpiresAt) }

// mayPull returns why the token may not read a ref, or nil.
func (t Token) mayPull(ref pack.Ref) error {
	if t.Only != "" && t.Only != ref.Project && t.Only != ref.String() {
		return fmt.Errorf("this token is only for %s", t.Only)
	}
	return nil
}

// mayPush returns why the token may not write a ref, or nil.
func (t Token) mayPush(ref pack.Ref) error {
	if t.Scope != Push && t.Scope != Admin {
		return errors.New("this token may pull but not push")
	}
	return t.mayPull(ref)
}
