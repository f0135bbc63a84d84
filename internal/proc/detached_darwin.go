package proc

// Stopped is only asked of a mount's server, and nothing mounts here.
func Stopped(int) bool { return false }

// FindDetached is only asked for a mount's server, and nothing mounts here.
func FindDetached(string, ...string) (pid int) { return 0 }
