package mount

import (
	"os"
	"path/filepath"

	"github.com/envofs/envofs/crypto"
)

// maxEnviron is more than the listing of any pack that is within the limits.
const maxEnviron = 32 << 20

// Envo returns the path of the view's .envo.
func (m Mount) Envo() string { return m.path("") }

// Environ returns the listing of the mount's variables, for secret.Read.
func (m Mount) Environ() (*crypto.Secret, error) {
	listing, err := readEnviron(func() string { return m.path(EnvironFile) })
	return listing, m.explain(err)
}

// ReadEnviron is Environ for a view that is known only by the path of its .envo.
func ReadEnviron(envo string) (*crypto.Secret, error) {
	return readEnviron(func() string { return filepath.Join(envo, EnvironFile) })
}

// readEnviron takes the path from a function, since finding it may wait for the server too.
func readEnviron(path func() string) (*crypto.Secret, error) {
	file, err := ask(func() (*os.File, error) { return os.Open(path()) })
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return crypto.ReadSecret(file, maxEnviron)
}
