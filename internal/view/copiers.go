package view

import (
	"bytes"
	"slices"

	"github.com/envofs/envofs/internal/proc"
)

// archivers come upon the env file while they pack up a project. zip, for one, follows links unasked.
var archivers = []string{"tar", "gtar", "bsdtar", "zip", "7z", "7za", "7zr", "7zz", "cpio", "pax", "rar"}

// copiers do so too, but are also how a person takes one secret file on purpose.
var copiers = []string{"cp", "scp", "rsync"}

// copiesTree reports whether p is a recursive copy that was not pointed at a secret file.
func copiesTree(p proc.Process) bool {
	return slices.Contains(copiers, p.Name) && p.HasArgument(isRecursiveOption) && !p.HasArgument(namesSecretFile)
}

func isRecursiveOption(word []byte) bool {
	if long, ok := bytes.CutPrefix(word, []byte("--")); ok {
		return string(long) == "recursive" || string(long) == "archive"
	}
	return word[0] == '-' && bytes.ContainsAny(word, "rRa")
}

func namesSecretFile(word []byte) bool {
	return bytes.Contains(word, []byte(".envo/secrets")) || bytes.Contains(word, []byte(".env.d/")) && bytes.HasSuffix(word, []byte(".local"))
}
