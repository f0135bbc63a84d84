package view

import (
	"cmp"
	_ "embed"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/fs"
	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/quote"
	"github.com/envofs/envofs/pack"
)

//go:embed enter.sh
var enterScript string

const enterMarker = "# envofs defines known_on_host, link_all and precautions here.\n"

// enter returns the script through which a container starts its commands.
func (v View) enter() *fs.File {
	generated := shellFunction("known_on_host", knownOnHost()) + "\n" +
		shellFunction("link_all", v.linkAll()) + "\n" +
		shellFunction("precautions", precautions())
	script := strings.Replace(enterScript, enterMarker, generated, 1)
	return &fs.File{Content: crypto.Seal([]byte(script)), Executable: true}
}

func shellFunction(name string, lines []string) string {
	return name + "() {\n\t" + cmp.Or(strings.Join(lines, "\n\t"), ":") + "\n}\n"
}

func shellWords(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quote.Shell(word)
	}
	return strings.Join(quoted, " ")
}

func knownOnHost() []string {
	return []string{fmt.Sprintf(`case $1 in %s) ;; *) false ;; esac`, cmp.Or(strings.Join(hostIdentities(), " | "), "none"))}
}

func (v View) linkAll() (lines []string) {
	for _, l := range v.Logins {
		provider, _ := harness.ProviderNamed(l.Provider)
		if file, ok := strings.CutPrefix(l.TargetPath, "~/"); ok && filepath.IsLocal(file) {
			file = path.Clean(file)
			lines = append(lines, shellWords("link_login", l.Provider, path.Dir(file), path.Base(file), provider.LinkPrefix))
		} else {
			lines = append(lines, shellWords("say", "the login of "+l.Provider+" is not linked, since its path is not below HOME"))
		}
	}
	for _, h := range v.Harnesses {
		if h.SkillsDir != "" && len(v.Pack.Manifest.SkillNames(pack.Bundled)) > 0 {
			lines = append(lines, shellWords("link_skills", skillsBelowHome(h)))
		}
	}
	return lines
}

// skillsBelowHome returns where h finds skills whatever its working directory.
func skillsBelowHome(h harness.Harness) string {
	return cmp.Or(h.HomeSkillsDir, strings.TrimPrefix(h.SkillsDir, "~/"))
}

// precautions takes a program or package and its arguments, and prints for eval
// the options that `envofs run` would add.
func precautions() []string {
	lines := []string{`case $1 in`}
	for _, h := range harness.All {
		if len(h.NoSnapshotArgs) == 0 {
			continue
		}
		names := slices.DeleteFunc(append(slices.Clone(h.Commands), h.Packages...), func(name string) bool { return name == "" })
		lines = append(lines, strings.Join(names, " | ")+")")
		if h.Daemon.Off != "" {
			lines = append(lines, fmt.Sprintf(`	has_flag %s "$@" || has_flag %s "$@" || printf '%%s ' %[1]s`, h.Daemon.Off, h.Daemon.Unless[0]))
		}
		lines = append(lines, "\t"+shellWords("printf", "%s", shellWords(h.NoSnapshotArgs...)), "\t;;")
	}
	return append(lines, "esac")
}
