package pack

import (
	"fmt"
	"slices"

	"github.com/segmentio/asm/base64"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/inplace"
	"github.com/envofs/envofs/pack/envfile"
)

const (
	authFormat     = "envo-auth-v1"
	maxCredentials = 256
)

// AuthKind says how a provider's credential reaches an agent.
type AuthKind string

// The kinds of credential.
const (
	EnvKind  AuthKind = "env"
	FileKind AuthKind = "file"
)

// An Auth declares a provider's credential, without its value.
type Auth struct {
	Provider   string   `json:"provider"`
	Kind       AuthKind `json:"kind"`
	EnvKey     string   `json:"envKey,omitempty"`
	TargetPath string   `json:"targetPath,omitempty"`
}

// A Credential is an entry of auth.enc.
type Credential struct {
	Auth
	// Data is the variable's value, or the file's content.
	Data crypto.Sealed
	// Capture is envofs's note of how to capture the credential again. Unlike
	// the manifest it is authenticated, so it can be trusted to name a file.
	Capture Capture
	// Hosts are those of the variable EnvKey, if that is bound.
	Hosts Hosts
}

// Capture is how a file credential was taken from the author's machine.
type Capture struct {
	SourcePath string // where it was read, if not at TargetPath
	Renewable  bool   // the author asked for the refresh token to travel too
	Account    string // identifies whose login it is, where that can be told
	// Replaced has the Fingerprints of a provider's earlier keys, latest first,
	// with spaces between.
	Replaced string
}

// Fingerprint stands for the credential's data in Capture.Replaced.
func (c Credential) Fingerprint() string { return digestOf(c.Data).String()[:16] }

// parseAuth reads the decrypted payload, overwriting it. Entries of an unknown
// kind, or without a value, are left out as envo leaves them out.
func parseAuth(payload []byte) ([]Credential, error) {
	var credentials []Credential
	top, err := inplace.Read(payload, "entries", func(entry inplace.Object) error {
		text := func(field string) string { return string(entry.Get(field)) }
		c := Credential{
			Auth:    Auth{text("provider"), AuthKind(text("kind")), text("envKey"), text("targetPath")},
			Capture: Capture{text("sourcePath"), text("renewable") == "true", text("account"), text("replaced")},
		}
		switch value, data := entry.Get("value"), entry.Get("data"); {
		case !ValidName(c.Provider):
			return notAName("provider", c.Provider)
		case slices.ContainsFunc(credentials, func(other Credential) bool { return other.Provider == c.Provider }):
			return fmt.Errorf("the provider %q appears twice", c.Provider)
		case len(credentials) == maxCredentials:
			return fmt.Errorf("it has more than the limit of %d providers", maxCredentials)
		case c.Kind == EnvKind && value != nil:
			if !envfile.ValidName(c.EnvKey) {
				return fmt.Errorf("the envKey of %q is not a variable name", c.Provider)
			}
			c.Data = crypto.Seal(value)
		case c.Kind == FileKind && data != nil:
			n, err := base64.StdEncoding.Decode(data, data)
			if err != nil {
				return fmt.Errorf("the data of %q is not base64", c.Provider)
			}
			c.Data = crypto.Seal(data[:n])
		default:
			return nil
		}
		credentials = append(credentials, c)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return credentials, checkFormat(top, authFormat)
}

func checkFormat(top inplace.Object, want string) error {
	if format := top.Get("format"); string(format) != want {
		return errNewerFormat(string(format), want)
	}
	return nil
}

func writeAuth(payload *crypto.Secret, credentials []Credential) {
	field := func(name string, value []byte) {
		if len(value) > 0 {
			payload.WriteString(`,"` + name + `":`)
			inplace.WriteString(payload, value)
		}
	}
	payload.WriteString(`{"format":"` + authFormat + `","entries":[`)
	for i, c := range credentials {
		if i > 0 {
			payload.WriteByte(',')
		}
		payload.WriteString(`{"provider":`)
		inplace.WriteString(payload, []byte(c.Provider))
		field("kind", []byte(c.Kind))
		field("envKey", []byte(c.EnvKey))
		field("targetPath", []byte(c.TargetPath))
		field("sourcePath", []byte(c.Capture.SourcePath))
		field("replaced", []byte(c.Capture.Replaced))
		field("account", []byte(c.Capture.Account))
		if c.Capture.Renewable {
			payload.WriteString(`,"renewable":true`)
		}
		data := c.Data.Open()
		if c.Kind == EnvKind {
			payload.WriteString(`,"value":`)
			inplace.WriteString(payload, data.Bytes())
		} else {
			payload.WriteString(`,"data":"`)
			base64.StdEncoding.Encode(payload.Extend(base64.StdEncoding.EncodedLen(c.Data.Len())), data.Bytes())
			payload.WriteByte('"')
		}
		data.Close()
		payload.WriteByte('}')
	}
	payload.WriteString("]}")
}
