package pack

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/pack/members"
)

// OpenDir opens the directory of one version. A pack directory is read into
// memory whole, and a sealed version without its skills.
func OpenDir(dir string, keyring Keyring) (*Pack, error) {
	root, err := realPath(dir)
	if err != nil {
		return nil, err
	}
	if IsSealed(root) {
		return openSealed(root, keyring)
	}
	files, err := (&treeReader{boundary: root}).read(root, "")
	if IsSealed(root) { // it was sealed just now, so some of its files may have gone
		return openSealed(root, keyring)
	}
	if err != nil {
		return nil, err
	}
	var list []byte
	if i := slices.IndexFunc(files, func(f File) bool { return f.Path == membersFile }); i >= 0 {
		list = files[i].text()
		files = slices.Delete(files, i, i+1)
	}
	a, err := unlock(keyring, list, func(key *crypto.Key) bool {
		_, err := open(slices.Clone(files), nil, key, unauthenticated)
		return !errors.Is(err, crypto.ErrMismatch)
	})
	if err != nil {
		return nil, err
	}
	return a.open(files, nil, unauthenticated)
}

// WriteDir writes the pack's files below dir, which must be empty. Making the
// directory durable and putting it in its place is up to the caller.
func (p *Pack) WriteDir(dir string) error {
	parts := p.parts()
	if p.Members != nil {
		parts = append(parts, newTree("", []File{{Path: membersFile, Content: crypto.Seal(p.membersEnvelope())}}))
	}
	return crypto.InParallel(len(parts), func(i int) error {
		var made string // neighbours mostly share a directory
		return parts[i].EachFile(func(f Header, content io.Reader) error {
			path := dir + "/" + f.Path
			if parent := filepath.Dir(path); parent != made {
				if err := os.MkdirAll(parent, 0o755); err != nil {
					return err
				}
				made = parent
			}
			if f.IsDir() {
				return nil
			}
			return disk.Create(path, f.mode(), func(w io.Writer) error {
				_, err := io.CopyN(w, content, int64(f.Size))
				return err
			})
		})
	})
}

// A SkillDir is a directory that has been read as a skill.
type SkillDir struct {
	Files []File
	// CopiedModules are the symlinks in node_modules that became copies. Node
	// looks for a module's dependencies beside its real path, so these may fail.
	CopiedModules []string
}

// ReadSkill reads a directory as the files of the named skill. Symlinks are
// followed wherever they lead, and what git keeps in .git is left out. vet,
// if set, may refuse a file by its real path before anything is read.
func ReadSkill(dir, name string, vet func(path string) error) (SkillDir, error) {
	root, err := realPath(dir)
	if err != nil {
		return SkillDir{}, err
	}
	reader := &treeReader{skip: ".git", vet: vet, modules: &nodeModules{root: root, prefix: skillPrefix(name)}}
	files, err := reader.read(root, skillPrefix(name))
	return SkillDir{files, reader.modules.copied}, err
}

// A treeReader lists a whole tree, so that the limits are checked first, and
// then reads it into one buffer.
type treeReader struct {
	boundary string // if set, no symlink may lead out of it
	skip     string // if set, a name to leave out
	vet      func(path string) error
	modules  *nodeModules // if set, is asked about each symlink

	found       []foundFile
	size        int64
	directories int // links can multiply these as well as files
	listed      map[string][]dirEntry
	parents     []string // the directories being walked
}

// A dirEntry describes what a name leads to.
type dirEntry struct {
	name, diskPath string
	mode           fs.FileMode
	size           int64
	isLink         bool
}

type foundFile struct {
	File
	diskPath     string
	offset, size int64
}

func (t *treeReader) read(root, prefix string) ([]File, error) {
	t.listed = map[string][]dirEntry{}
	if err := t.walk(root, prefix); err != nil {
		return nil, err
	}
	buffer, err := crypto.NewBuffer(int(t.size))
	if err != nil {
		return nil, err
	}
	files := make([]File, len(t.found))
	err = crypto.InParallel(len(files), func(i int) error {
		f := t.found[i]
		files[i] = f.File
		if f.size == 0 {
			return nil
		}
		content := buffer.Bytes()[f.offset : f.offset+f.size]
		err := readExactly(f.diskPath, content)
		files[i].Content = buffer.Seal(content)
		return err
	})
	if err != nil {
		buffer.Close()
		return nil, err
	}
	return files, nil
}

// walk lists dir, a path without symlinks, whose files' paths start with prefix.
func (t *treeReader) walk(dir, prefix string) error {
	if slices.Contains(t.parents, dir) {
		return fmt.Errorf("the symlink %q makes a loop", strings.TrimSuffix(prefix, "/"))
	}
	t.parents = append(t.parents, dir)
	defer func() { t.parents = t.parents[:len(t.parents)-1] }()

	entries, err := t.list(dir, prefix)
	if err != nil {
		return err
	}
	if len(entries) == 0 && prefix != "" {
		t.found = append(t.found, foundFile{File: File{Path: prefix}})
	}
	for _, entry := range entries {
		if err := t.add(entry, prefix+entry.name); err != nil {
			return err
		}
	}
	return nil
}

// list reads a directory once, however many links lead to it: a few dozen
// links can spell a million paths.
func (t *treeReader) list(dir, prefix string) ([]dirEntry, error) {
	if entries, ok := t.listed[dir]; ok {
		return entries, nil
	}
	children, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	if len(children) > maxFiles {
		return nil, errTooManyFiles
	}
	entries := make([]dirEntry, 0, len(children))
	for _, child := range children {
		entry := dirEntry{name: child.Name(), diskPath: dir + "/" + child.Name(), mode: child.Type()}
		if entry.name == t.skip {
			continue
		}
		if entry.mode == fs.ModeSymlink {
			entry.isLink = true
			entry.diskPath, err = t.follow(entry.diskPath, prefix+entry.name)
			if err != nil {
				return nil, err
			}
		}
		if !entry.mode.IsDir() {
			info, err := os.Stat(entry.diskPath)
			if err != nil {
				return nil, err
			}
			entry.mode, entry.size = info.Mode(), info.Size()
		}
		entries = append(entries, entry)
	}
	t.listed[dir] = entries
	return entries, nil
}

func (t *treeReader) add(entry dirEntry, path string) error {
	if err := checkPath(path); err != nil {
		return err
	}
	if entry.isLink && t.modules != nil {
		if launcher, ok := t.modules.replaceLink(path, entry); ok {
			t.found = append(t.found, foundFile{File: launcher})
			return nil
		}
	}
	switch {
	case len(t.found) == maxFiles || t.directories == maxFiles:
		return errTooManyFiles
	case entry.mode.IsDir():
		t.directories++
		return t.walk(entry.diskPath, path+"/")
	case !entry.mode.IsRegular():
		return fmt.Errorf("%q %w", path, disk.ErrNotRegular)
	case entry.size > MaxSize-t.size:
		return ErrTooLarge
	case path == ManifestFile && entry.size > maxManifestSize:
		return errManifestTooLarge
	case path == membersFile && entry.size > members.MaxEnvelopeSize:
		return members.ErrTooLarge
	case (path == secretsFile || path == authFile) && entry.size > maxBoxSize:
		return errBoxTooLarge(path)
	}
	if t.vet != nil {
		if err := t.vet(entry.diskPath); err != nil {
			return fmt.Errorf("%q: %w", path, err)
		}
	}
	t.found = append(t.found, foundFile{File{Path: path, Executable: entry.mode&0o111 != 0}, entry.diskPath, t.size, entry.size})
	t.size += entry.size
	return nil
}

func (t *treeReader) follow(link, path string) (string, error) {
	target, err := filepath.EvalSymlinks(link)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf("the symlink %q leads nowhere", path)
	case errors.Is(err, fs.ErrPermission):
		return "", err
	case err != nil:
		return "", fmt.Errorf("the symlink %q makes a loop", path)
	case t.boundary != "" && !strings.HasPrefix(target+"/", t.boundary+"/"):
		return "", fmt.Errorf("the symlink %q leads out of the pack", path)
	}
	return target, nil
}

// readExactly makes its own system calls: os.File would triple their number,
// and they are most of the cost of a small file.
func readExactly(path string, content []byte) error {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	var beyond [1]byte // is filled if the file has grown
	for len(content) > 0 {
		n, err := unix.Readv(fd, [][]byte{content, beyond[:]})
		if err != nil {
			return &fs.PathError{Op: "read", Path: path, Err: err}
		}
		if n == 0 || n > len(content) {
			return errChanged(path)
		}
		content = content[n:]
	}
	return nil
}

func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

func errChanged(path string) error { return fmt.Errorf("%q changed while it was being read", path) }
