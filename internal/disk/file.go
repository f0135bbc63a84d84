package disk

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ErrNotRegular completes a sentence about a path.
var ErrNotRegular = errors.New("is a FIFO, socket, device or directory, where a regular file must be")

// OpenRegular opens a file without waiting on a FIFO, and returns its size.
func OpenRegular(path string) (*os.File, int64, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%q %w", path, ErrNotRegular)
	}
	if err != nil {
		file.Close()
		return nil, 0, err
	}
	return file, info.Size(), nil
}

// ReadRegular returns a whole file, or tooLarge if that has more than limit bytes.
func ReadRegular(path string, limit int64, tooLarge error) ([]byte, error) {
	file, size, err := OpenRegular(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if size > limit {
		return nil, tooLarge
	}
	text := make([]byte, size)
	_, err = io.ReadFull(file, text)
	return text, err
}

// ReadJSON decodes a regular file.
func ReadJSON(path string, into any) error {
	file, _, err := OpenRegular(path)
	if err != nil {
		return err
	}
	defer file.Close()
	text, err := io.ReadAll(file)
	return cmp.Or(err, json.Unmarshal(text, into))
}

// Create makes a file that does not exist yet, with the content that write
// produces. If that fails, the file goes again. Nothing is flushed.
func Create(path string, perm os.FileMode, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	err = cmp.Or(write(file), file.Close())
	if err != nil {
		_ = os.Remove(path) // the first error says more
	}
	return err
}

// Await reports whether a descriptor has one of the events of poll, or has lost
// its other end, before patience runs out.
func Await(fd int, events int16, patience time.Duration) bool {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: events}}, int(time.Until(deadline).Milliseconds())+1)
		if !errors.Is(err, unix.EINTR) {
			return ready > 0
		}
	}
	return false
}
