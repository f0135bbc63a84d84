package agent

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/proc"
)

// LockerKeyVariable holds the key of a session's locker. Its name has none of
// the words for which an agent may strip a variable.
const LockerKeyVariable = "ENVOFS_UNLOCK"

const (
	valuesFile    = "values"
	bellFile      = "bell"
	lockerContext = "envofs-locker"
)

// A Locker holds a session's values where there is no mount. It is a private
// directory that lasts as long as the run, with the values sealed under a key
// that only the agent's environment has.
//
// A sandbox may allow no socket and no write. So a command asks for the newest
// values by opening a FIFO, the bell, for reading.
type Locker struct {
	Dir string

	key     *crypto.Key
	sweeper *proc.Sweeper
	edition string // of the values that are there
}

// EditionFile is an empty file that a view or a locker has while its values are of that edition.
func EditionFile(edition string) string { return "secrets/edition-" + edition }

// Content is what a Locker holds.
type Content struct {
	Listing crypto.Sealed
	Edition string
	// Public are the files that go with the values, by their paths.
	Public map[string][]byte
}

// NewLocker returns a Locker that must be closed.
func NewLocker(content Content) (*Locker, error) {
	dir, err := os.MkdirTemp(runtimeDir(), "envofs-run-")
	if err != nil {
		return nil, cannotLock(err)
	}
	l := &Locker{Dir: dir, key: crypto.NewKey()}
	if err := l.furnish(content); err != nil {
		l.Close()
		return nil, cannotLock(err)
	}
	return l, nil
}

// runtimeDir prefers the user's own directory, which is in memory.
func runtimeDir() string {
	dir := os.Getenv("XDG_RUNTIME_DIR")
	if unix.Access(dir, unix.W_OK) != nil {
		dir = os.TempDir()
	}
	absolute, _ := filepath.Abs(dir)
	return cmp.Or(absolute, dir)
}

func cannotLock(err error) error {
	return message.WithHint(fmt.Errorf("cannot keep the sealed values for the agent's commands: %w", err), "point TMPDIR at a directory that you can write to")
}

func (l *Locker) furnish(content Content) (err error) {
	if l.sweeper, err = proc.NewSweeper(l.Dir); err != nil {
		return err
	}
	for name, text := range HookFiles() {
		if err := l.write(filepath.Join(HooksDir, name), []byte(text)); err != nil {
			return err
		}
	}
	if err := unix.Mkfifo(filepath.Join(l.Dir, bellFile), 0o600); err != nil {
		return err
	}
	return l.Put(content)
}

// write adds a file that holds no secret, unless it is there already.
func (l *Locker) write(name string, content []byte) error {
	path := filepath.Join(l.Dir, name)
	if _, err := os.Lstat(path); err == nil {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o600)
}

// Key returns the value of LockerKeyVariable.
func (l *Locker) Key() string {
	digits := l.key.Hex()
	defer digits.Close()
	return string(digits.Bytes())
}

// Put replaces the values, after the files that go with them.
func (l *Locker) Put(content Content) error {
	for name, text := range content.Public {
		if err := l.write(name, text); err != nil {
			return err
		}
	}
	if err := os.RemoveAll(filepath.Join(l.Dir, EditionFile(l.edition))); err != nil {
		return err
	}
	l.edition = content.Edition
	if err := l.write(EditionFile(l.edition), nil); err != nil {
		return err
	}
	plain := content.Listing.Open()
	defer plain.Close()
	box := crypto.SealBox(l.key, lockerContext, plain.Bytes())
	return disk.Replace(filepath.Join(l.Dir, valuesFile), box.Compact(), 0o600)
}

// Answer calls update before each command reads the values, until l is closed.
func (l *Locker) Answer(update func()) {
	for {
		// This waits until a command opens the other end.
		bell, err := unix.Open(filepath.Join(l.Dir, bellFile), unix.O_WRONLY|unix.O_CLOEXEC, 0)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return
		}
		update()
		_, _ = unix.Write(bell, []byte{1})        // fails if the command has given up
		disk.Await(bell, 0, 100*time.Millisecond) // until it has let go
		_ = unix.Close(bell)
	}
}

// Close removes the locker.
func (l *Locker) Close() { l.sweeper.Sweep() }

// ReadLocker returns the listing in a session's locker, as it is now.
func ReadLocker(dir string) (*crypto.Secret, error) {
	if bell, err := unix.Open(filepath.Join(dir, bellFile), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err == nil {
		disk.Await(bell, unix.POLLIN, 2*time.Second) // after that, the values that are there will do
		_ = unix.Close(bell)
	}
	return OpenLocker(dir, []byte(os.Getenv(LockerKeyVariable)))
}

// OpenLocker is ReadLocker without asking for newer values. digits are the value of LockerKeyVariable.
func OpenLocker(dir string, digits []byte) (*crypto.Secret, error) {
	key, err := crypto.ParseKey(digits, LockerKeyVariable)
	if err != nil {
		return nil, errors.New(LockerKeyVariable + " is not as envofs set it")
	}
	defer key.Close()
	text, err := os.ReadFile(filepath.Join(dir, valuesFile))
	if errors.Is(err, os.ErrNotExist) {
		return nil, errors.New("the `envofs run` that started the agent has ended")
	}
	if err != nil {
		return nil, err
	}
	listing := new(crypto.Secret)
	listing.Write(text)
	plain, err := crypto.OpenBox(key, lockerContext, listing.Bytes())
	if err != nil {
		listing.Close()
		return nil, fmt.Errorf("cannot open the agent's values: %w", err)
	}
	listing.Truncate(len(plain))
	return listing, nil
}
