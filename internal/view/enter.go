package view

import (
	"os"
	"sync"

	"github.com/envofs/envofs/fs"
	"github.com/envofs/envofs/internal/agent"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/proc"
)

// EnterFile is the envofs binary. Under this name it runs a command with the
// values of the view that serves it.
const EnterFile = "enter"

// addEnter adds that program, and the files that it and an agent's shell read.
func (v View) addEnter(envo *fs.Dir) {
	if program := ownProgram(); program != nil {
		envo.Add(EnterFile, &fs.File{Content: program, Executable: true, Unencrypted: true})
		envo.Unlist(EnterFile) // it is too large for recursive tools to come upon
	}
	envo.Add(HomeFile, textFile(message.JSON(v.home())))
	for path, text := range agent.HookFiles() {
		envo.Add(agent.HooksDir+"/"+path, textFile(text))
	}
}

// A program is served from its file, so that it costs no memory.
type program struct {
	*os.File
	size int
}

func (p *program) Len() int { return p.size }

// Sum is any constant: an open program cannot be written to.
func (p *program) Sum() uint64 { return 1 }

var ownProgram = sync.OnceValue(func() *program {
	file, size, err := disk.OpenRegular(proc.Binary)
	if err != nil { // it may be installed without the right to read it
		return nil
	}
	return &program{file, int(size)}
})
