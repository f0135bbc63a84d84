package author

import "fmt"

// Notes are sentences for the author to read.
type Notes []string

func (n *Notes) note(format string, args ...any) { *n = append(*n, fmt.Sprintf(format, args...)) }

// A noter takes a sentence for the author to read.
type noter func(format string, args ...any)
