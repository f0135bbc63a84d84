package editor

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
)

// vimOptions overrule a vimrc that is the system's or is named in the command, and
// that keeps swap, backup, undo or history files in a place of its own.
const vimOptions = `-n -i NONE --cmd 'set nomodeline' -c 'set nobackup nowritebackup noundofile noswapfile'`

// clients hand a file to an editor that is already running, with its own home and
// its own copies of unsaved or earlier text.
var clients = []string{
	"code", "code-insiders", "code-oss", "code-server", "codium", "cursor", "windsurf", "zed", "zeditor", "subl", "sublime_text",
	"emacsclient", "nvr", "gedit", "gnome-text-editor", "mousepad", "xdg-open", "idea", "goland", "pycharm", "webstorm", "notepad",
}

// chosenEditor returns the shell command to which a file's name is added.
func chosenEditor() (string, error) {
	command := cmp.Or(strings.TrimSpace(os.Getenv("VISUAL")), strings.TrimSpace(os.Getenv("EDITOR")), "vi")
	// The shell will have another home.
	command = strings.ReplaceAll(" "+command, " ~/", " "+message.ForShell(disk.ExpandHome("~/"))+"/")[1:]
	word, arguments := cutWord(command)
	program := strings.Trim(word, `'"`)
	path, _ := exec.LookPath(program) // the shell reports one that is missing
	names := programNames(program, path)
	for _, name := range names {
		if slices.Contains(clients, name) {
			return "", message.WithHint(fmt.Errorf("%s keeps copies of what it edits on disk", name),
				"use an editor in the terminal for this, as in `VISUAL=nano envofs edit`")
		}
	}
	if slices.ContainsFunc(names, func(name string) bool { return name == "vim" || name == "nvim" || name == "gvim" }) {
		command = word + " " + vimOptions + arguments
	}
	if path != "" && !strings.ContainsAny(command, ";&|\n") {
		command = "exec " + command // so that a signal reaches the editor, and not only its shell
	}
	return command, nil
}

// cutWord splits a shell command before its first blank that is not in quotes.
func cutWord(command string) (word, rest string) {
	var quote rune
	for i, c := range command {
		switch {
		case c == quote:
			quote = 0
		case quote != 0:
		case c == '\'' || c == '"':
			quote = c
		case c == ' ' || c == '\t':
			return command[:i], command[i:]
		}
	}
	return command, ""
}

// programNames returns the name of a program and that of the file which its path leads to,
// each without a suffix. So vi may be vim too, by way of vim.basic.
func programNames(program, path string) (names []string) {
	target, _ := filepath.EvalSymlinks(path)
	for _, file := range []string{program, target} {
		name, _, _ := strings.Cut(filepath.Base(file), ".")
		names = append(names, name)
	}
	return names
}
