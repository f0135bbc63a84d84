package bound

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/broker"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/proc"
)

// The files through which clients trust a CA. They hold certificates only.
const bundleFile, nodeFile = "bundle.pem", "node.pem"

// certificateDir holds the files of one CA, in a view or a locker.
func certificateDir(certificate []byte) string { return Dir + "/" + fingerprint(certificate) }

// certificateFiles returns the files by their names, with the roots that env has beside the CA.
func certificateFiles(certificate []byte, env proc.Environment) map[string][]byte {
	return map[string][]byte{bundleFile: broker.Bundle(env, certificate), nodeFile: broker.NodeBundle(env, certificate)}
}

// rootsOf returns the variables of env that say which roots to trust.
func rootsOf(env proc.Environment) proc.Environment {
	return slices.DeleteFunc(broker.Inherited(env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return namesProxy(name)
	})
}

// trust returns env with the variables that make clients trust the route's CA,
// and go on trusting what they did.
func (l *Lead) trust(env proc.Environment) (proc.Environment, error) {
	dir := filepath.Join(l.Home, certificateDir(l.Certificate))
	if l.Home == "" || !l.readyFilesFit(env) {
		own, err := l.writeCertificates(env)
		switch {
		case err == nil:
			dir = own
		case l.Home == "": // otherwise the keeper's roots will do, as in a read-only container
			return env, message.WithHint(fmt.Errorf("cannot write the broker's certificate: %w", err), "point TMPDIR at a directory that you can write to")
		}
	}
	return broker.WithTrust(env, filepath.Join(dir, bundleFile), filepath.Join(dir, nodeFile)), nil
}

// readyFilesFit reports whether the files in Home have the roots that env has.
func (l *Lead) readyFilesFit(env proc.Environment) bool {
	return l.Mounts == namespace("mnt") && slices.Equal(l.Roots, rootsOf(env))
}

// writeCertificates returns a directory that lasts until l is closed. Any user may
// read it, since a command may go on as another.
func (l *Lead) writeCertificates(env proc.Environment) (string, error) {
	temporary, err := filepath.Abs(os.TempDir())
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(temporary, "envofs-ca-")
	if err != nil {
		return "", err
	}
	l.sweeper, _ = proc.NewSweeper(dir) // an image may have no shell
	err = os.Chmod(dir, 0o755)
	for name, content := range certificateFiles(l.Certificate, env) {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	return dir, err
}
