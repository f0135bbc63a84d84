package mount

import (
	"os"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/secret"
)

// Environ returns the mount's variables, for secret.Decode.
func (m Mount) Environ() (*crypto.Secret, error) {
	file, err := ask(func() (*os.File, error) { return os.Open(m.path(EnvironFile)) })
	if err != nil {
		return nil, m.explain(err)
	}
	defer file.Close()
	return crypto.ReadSecret(file, secret.MaxSize)
}
