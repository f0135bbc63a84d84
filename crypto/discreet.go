package crypto

import "runtime"

// Discreetly runs f, which handles plaintext, and leaves no copy of it in the
// places that wiping a Secret misses: the stack, and the vector registers,
// which the kernel writes to memory whenever the thread takes a signal.
//
// f must not start a process. A goroutine that it starts needs its own call.
func Discreetly(f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer holdSignals()()
	scrub() // grows the stack now, so that f's frames are not moved and left behind
	defer scrub()
	f()
}

// registerBytes is the length for which copy uses every vector register. It is
// a variable so that the compiler cannot choose a cheaper way.
var registerBytes = 256

//go:noinline
func scrub() {
	var stack [8 << 10]byte
	copy(stack[:registerBytes], stack[len(stack)/2:])
	runtime.KeepAlive(&stack)
}
