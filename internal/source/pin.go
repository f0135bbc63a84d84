package source

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/members"
)

// The pins are what this machine knows of members, whatever source or key it came by:
//
//	environments/PROJECT/ENV   the latest lists, with an empty line between them
//	paths/HASH                 the name of the environment with members that a path has held
//
// There are several lists only while changes that were made at one time are not merged.
// Without the second kind, a pack under a new name would pass for a first sight.
func pinsDir() string { return filepath.Join(disk.StateDir(), "pins") }

func pinPath(environment string) string { return filepath.Join(pinsDir(), "environments", environment) }

// pathPin returns the file that ties a source to its environment, or "" if its name does that.
func (s Spec) pathPin() string {
	if !s.describe().ref.IsZero() {
		return ""
	}
	path := s.Path
	if _, isVersion := pack.ParseVersionDir(filepath.Base(path)); isVersion {
		path = filepath.Dir(path)
	}
	return filepath.Join(pinsDir(), "paths", fmt.Sprintf("%.16x", sha256.Sum256([]byte(path))))
}

// readPin returns "" for a pin that is not there.
func readPin(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	text, err := os.ReadFile(path)
	if disk.IsAbsent(err) || errors.Is(err, os.ErrPermission) { // a mount needs no home of its own
		return "", nil
	}
	return string(text), err
}

// Pinned returns the latest lists of an environment's members that this machine has seen.
func Pinned(environment string) (lists []*members.List, err error) {
	text, err := readPin(pinPath(environment))
	if err != nil || text == "" {
		return nil, err
	}
	for part := range strings.SplitSeq(text, "\n\n") {
		if !strings.HasSuffix(part, "\n") {
			part += "\n"
		}
		list, err := members.ParseChecked(part)
		if err != nil {
			return nil, message.WithHint(fmt.Errorf("this machine's record of the members of %s is damaged, or from a newer envofs", environment),
				"`rm %s` forgets them", message.ForShell(pinPath(environment)))
		}
		lists = append(lists, list)
	}
	return lists, nil
}

// pin records the members of a version that was accepted from s, or written to it.
// pinned are the lists that the caller has read, if it has. A pin that cannot be
// written is done without, so that a mount works on a read-only system.
func (s Spec) pin(p *pack.Pack, pinned []*members.List) {
	if p.Members == nil {
		return
	}
	environment := p.Members.Environment
	if held, _ := readPin(s.pathPin()); s.pathPin() != "" && held != environment {
		writePin(s.pathPin(), environment)
	}
	if slices.Equal(members.Latest(pinned, p.Members), pinned) || os.MkdirAll(pinsDir(), 0o700) != nil {
		return
	}
	if unlock, err := disk.LockDir(pinsDir(), 5*time.Second); err == nil {
		defer unlock()
	}
	before, err := Pinned(environment)
	after := members.Latest(before, p.Members)
	if err != nil || slices.Equal(after, before) {
		return
	}
	var texts []string
	for _, list := range after {
		texts = append(texts, list.Text())
	}
	writePin(pinPath(environment), strings.Join(texts, "\n"))
}

func writePin(path, text string) {
	if os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		_ = disk.Replace(path, []byte(text), 0o600)
	}
}
