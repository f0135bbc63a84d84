package doctor

import (
	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/view"
)

// Protection is what a server knows of who reaches its secrets, and how.
type Protection struct {
	LastRefused *view.OpenAttempt
	// Dynamic is set if .envo/enter needs the host's shared libraries.
	Dynamic bool
}

const dynamicBuild = "dynamic-build"

func (f Facts) checkGuard(r *Report) {
	if e := f.LastRefused; e != nil {
		r.add(Warn, "guard", "%s (pid %d) was refused %s at %s, because %s", e.Program, e.PID, e.File, timestamp(e.Time), e.Refusal).
			fix("give a command the values with `envofs run -c %s`; whoever mounts decides who reads the files, with --secrets", message.ForShell(`command "$NAME"`))
	}
	if f.Dynamic {
		r.add(Warn, dynamicBuild, "this envofs is not a static build, so .envo/enter runs only in an image that has the same C library").
			fix("install a release, or build with CGO_ENABLED=0, and mount again")
	}
	if crypto.LockRefused() {
		r.add(Warn, "memory", "the kernel would not lock all secrets in memory, so one that is open could be swapped out").
			fix("raise the limit with `ulimit -l 8192`, and mount again")
	}
}
