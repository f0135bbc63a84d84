package harness

import (
	"path"
	"slices"
	"strings"
)

// ByProgram returns the harness that a program belongs to. program is the name
// of a command or a process, or the path of an executable or a script.
func ByProgram(program string) (Harness, bool) {
	name := path.Base(program)
	return find(func(h Harness) bool {
		holds := func(pkg string) bool { return inPackage(program, pkg) }
		matches := func(pattern string) bool { return endsLike(program, pattern) }
		return slices.Contains(h.Commands, name) || slices.Contains(h.Processes, name) ||
			slices.ContainsFunc(h.Packages, holds) || slices.ContainsFunc(h.Executables, matches)
	})
}

// ByCommand is ByProgram for a word that a user has typed.
func ByCommand(word string) (Harness, bool) {
	if h, ok := find(func(h Harness) bool { return h.Alias != "" && h.Alias == word }); ok {
		return h, true
	}
	return ByProgram(word)
}

// ByPackage returns the harness in an npm package.
func ByPackage(name string) (Harness, bool) {
	return find(func(h Harness) bool { return slices.Contains(h.Packages, name) })
}

// IsMarker reports whether a harness sets that variable for its commands.
func IsMarker(name string) bool {
	return slices.ContainsFunc(All, func(h Harness) bool { return slices.Contains(h.Markers, name) })
}

// inPackage reports whether file belongs to an npm package, and not to one of
// the package's dependencies.
func inPackage(file, pkg string) bool {
	const modules = "node_modules/"
	last := strings.LastIndex(file, modules)
	return last >= 0 && strings.HasPrefix(file[last+len(modules):], pkg+"/")
}

// endsLike reports whether the last elements of file match pattern.
func endsLike(file, pattern string) bool {
	start := len(file)
	for range strings.Count(pattern, "/") + 1 {
		start = strings.LastIndexByte(file[:max(start, 0)], '/')
	}
	matched, _ := path.Match(pattern, file[start+1:])
	return matched
}
