//go:build !linux

package mount

// Unmount needs Linux.
func (Mount) Unmount() error { return errNotLinux }

// AwaitUnmount needs Linux.
func (Mount) AwaitUnmount() error { return errNotLinux }

// Retract needs Linux.
func Retract(string) error { return errNotLinux }
