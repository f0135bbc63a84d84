package secret

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/keys"
	"github.com/envofs/envofs/internal/mask"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/pack"
)

// A Report is the outcome of a scan.
type Report struct {
	Files    int       `json:"files"`
	Findings []Finding `json:"findings"`
	// Unreadable is what should have been searched and could not be.
	Unreadable []Omission `json:"unreadable"`
	// Skipped is what was left out on purpose.
	Skipped []Omission `json:"skipped"`
	// TooShort names the secrets that would turn up by chance, and are sought at
	// most where their name stands before them.
	TooShort []string `json:"tooShort"`
}

// A Finding is a place where a secret starts.
type Finding struct {
	Name   string `json:"name"`
	Path   string `json:"path"`
	Line   int    `json:"line"`
	Offset int64  `json:"offset"`
	// Binary is set where a line number is no help.
	Binary bool `json:"binary"`
}

// An Omission is a path that was not searched.
type Omission struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// Names returns the sorted names of the secrets that were found.
func (r Report) Names() []string {
	names := make([]string, len(r.Findings))
	for i, finding := range r.Findings {
		names[i] = finding.Name
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// A Scanner adds to its Report with each path or stream that it is given.
type Scanner struct {
	Report Report

	mounts      []string // the mountpoints of envofs, where values are meant to be
	followLinks bool     // below a directory too
	matcher     *mask.Matcher
	finder      *mask.Finder
	homes       map[home]bool
	visited     map[string]bool // by real path
}

// A home is a file that a secret was taken from, and so has not leaked to.
type home struct{ name, realPath string }

// NewScanner returns a Scanner for all that must not be shown of p, which key has
// opened. keyFile is where the user said the key is, if anywhere. It must be closed.
func NewScanner(p *pack.Pack, key *crypto.Key, keyFile string) *Scanner {
	set := Gather(p, key)
	defer set.Close()
	s := newScanner(Secrets(set.Items))
	s.expect(TokenName, filepath.Join(disk.EnvoDir(), "config.json"))
	for _, place := range append(keys.PlaintextCopies(key), keyFile) {
		s.expect(KeyName, place)
	}
	for _, provider := range harness.Providers {
		if provider.Path != "" {
			s.expect(provider.Name, disk.ExpandHome(provider.Path))
		}
	}
	table, _ := mount.ReadTable() // a system without one has no mounts
	for _, m := range table {
		s.mounts = append(s.mounts, m.Point)
	}
	return s
}

func newScanner(secrets []mask.Secret) *Scanner {
	m := mask.New(secrets)
	s := &Scanner{
		Report:  Report{Findings: []Finding{}, Unreadable: []Omission{}, Skipped: []Omission{}, TooShort: []string{}},
		matcher: m, finder: m.NewFinder(), homes: map[home]bool{}, visited: map[string]bool{},
	}
	for _, sought := range secrets {
		if n := len(sought.Value); 0 < n && n < mask.MinLength {
			s.Report.TooShort = append(s.Report.TooShort, sought.Name)
		}
	}
	return s
}

// Close wipes the secrets.
func (s *Scanner) Close() { s.matcher.Close() }

// expect says that the named secret belongs in the file at path.
func (s *Scanner) expect(name, path string) { s.homes[home{name, realPath(path)}] = true }

// Stream searches r, and calls it label.
func (s *Scanner) Stream(label string, r io.Reader) { s.search(label, "", r) }

// Path searches a file, or all that is below a directory.
func (s *Scanner) Path(path string) {
	real := realPath(path)
	if s.inMount(real) {
		s.omit(&s.Report.Skipped, path, "it is in an envofs mount")
		return
	}
	info, err := os.Stat(path)
	if err != nil {
		s.unreadable(path, err)
		return
	}
	s.visit(path, real, info.IsDir())
}

func (s *Scanner) visit(path, real string, isDir bool) {
	if s.visited[real] {
		return
	}
	s.visited[real] = true
	if isDir {
		s.walk(path, real)
		return
	}
	file, err := os.Open(path)
	if err != nil {
		s.unreadable(path, err)
		return
	}
	defer file.Close()
	s.search(path, real, file)
}

// walk passes over devices, sockets and pipes, which store nothing.
func (s *Scanner) walk(dir, realDir string) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		s.unreadable(dir, err)
	}
	for _, entry := range entries {
		// Join would be wrong after "link/..".
		path, real := strings.TrimSuffix(dir, "/")+"/"+entry.Name(), filepath.Join(realDir, entry.Name())
		switch {
		case s.inMount(real):
			s.omit(&s.Report.Skipped, path, "it is an envofs mount")
		case entry.Type() == fs.ModeSymlink:
			s.link(path)
		case entry.IsDir(), entry.Type().IsRegular():
			s.visit(path, real, entry.IsDir())
		}
	}
}

func (s *Scanner) link(path string) {
	real := realPath(path)
	if s.inMount(real) {
		return // one of our own
	}
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
	case !s.followLinks:
		s.omit(&s.Report.Skipped, path, "it is a symbolic link")
	case err != nil:
		s.unreadable(path, err)
	case info.IsDir(), info.Mode().IsRegular():
		s.visit(path, real, info.IsDir())
	}
}

func (s *Scanner) search(path, real string, r io.Reader) {
	content, compression, err := unpacked(r)
	if err != nil {
		s.unreadable(path, err)
		return
	}
	if compression != "" { // it is searched all the same, since some of it may be stored as it is
		s.omit(&s.Report.Skipped, path, "it is compressed with "+compression+"; unpack it, and scan that")
	}
	sniffer := &nulSniffer{Reader: content}
	shown := ""
	err = s.finder.Find(sniffer, func(f mask.Finding) {
		if s.homes[home{f.Name, real}] {
			return
		}
		if shown == "" {
			shown = s.masked(path)
		}
		s.Report.Findings = append(s.Report.Findings, Finding{f.Name, shown, f.Line, f.Offset, sniffer.seen})
	})
	if err != nil {
		s.unreadable(path, err)
		return
	}
	s.Report.Files++
}

func (s *Scanner) inMount(real string) bool {
	return slices.ContainsFunc(s.mounts, func(point string) bool { return strings.HasPrefix(real+"/", point+"/") })
}

func (s *Scanner) unreadable(path string, err error) {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	s.omit(&s.Report.Unreadable, path, err.Error())
}

func (s *Scanner) omit(list *[]Omission, path, reason string) {
	*list = append(*list, Omission{s.masked(path), reason})
}

// masked hides a value in a file's name, such as wget makes of a URL.
func (s *Scanner) masked(path string) string {
	var out strings.Builder
	w := s.matcher.NewWriter(&out)
	_, _ = io.WriteString(w, path) // a Builder cannot fail
	_ = w.Flush()
	return out.String()
}

// realPath returns path from the root, without links unless one cannot be resolved.
func realPath(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		path = real
	}
	if dir, err := os.Getwd(); err == nil && !filepath.IsAbs(path) {
		return filepath.Join(realPath(dir), path)
	}
	return path
}

// A nulSniffer notes whether a stream has held a NUL so far, as no text does.
type nulSniffer struct {
	io.Reader
	seen bool
}

func (r *nulSniffer) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.seen = r.seen || bytes.IndexByte(p[:n], 0) >= 0
	return n, err
}
