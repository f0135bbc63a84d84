package doctor

import (
	"os"

	"github.com/envofs/envofs/internal/keys"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/source"
)

// Machine checks that this user could mount a pack here.
func Machine(keyFile string) Report {
	r := Report{OK: true, Subject: "this machine"}
	if err := mount.CheckDevice(); err != nil {
		r.AddError(Fail, "fuse", err)
	} else {
		r.add(OK, "fuse", "/dev/fuse is usable")
	}
	switch helper, err := mount.Fusermount(); {
	case err == nil:
		r.add(OK, "fusermount", "%s is installed", helper)
	case os.Geteuid() == 0:
		r.add(OK, "fusermount", "fusermount3 is not installed, and root does not need it")
	default:
		r.AddError(Fail, "fusermount", err)
	}
	if origin, err := keys.Locate(keyFile); err != nil {
		r.AddError(Fail, "key", err)
	} else {
		r.add(OK, "key", "the key comes from %s", origin)
	}
	checkStoreKeys(&r, keyFile)
	checkPlaintext(&r, source.LocalStore().Plaintext())
	return r
}
