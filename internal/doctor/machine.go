package doctor

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/envofs/envofs/internal/keys"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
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

// plaintextKey is the id of the check for a key that lies beside its packs.
const plaintextKey = "plaintext-key"

// checkStoreKeys warns of each plaintext key that opens an environment in the store.
func checkStoreKeys(r *Report, keyFile string) {
	store := source.LocalStore()
	refs, _ := store.Refs() // a store that cannot be listed gives nothing away
	for _, key := range keys.PlaintextFiles(keyFile) {
		opens := func(ref pack.Ref) bool {
			_, err := source.Open(context.Background(), source.InStore(ref), key, nil)
			return err == nil
		}
		if slices.ContainsFunc(refs, opens) {
			warnIfBeside(r, key.Origin, store.Root)
		}
		key.Close()
	}
}

// warnIfBeside warns if a plaintext key is on one filesystem with packs that it
// opens, since a backup or a stolen disk then holds both.
func warnIfBeside(r *Report, keyFile, packs string) {
	if filepath.IsAbs(keyFile) && onOneFilesystem(keyFile, packs) {
		r.add(Warn, plaintextKey, "the key in %s is plaintext, on the same disk as the packs that it opens in %s", keyFile, packs).
			fix("%s; then remove the file, once you have a backup", keys.HowToProtect(keyFile))
	}
}

func onOneFilesystem(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && first.Sys().(*syscall.Stat_t).Dev == second.Sys().(*syscall.Stat_t).Dev
}
