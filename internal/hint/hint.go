// Package hint attaches the next step to an error. The error says what went
// wrong and the hint says what to type; neither ever holds a secret value.
package hint

import (
	"errors"
	"fmt"
)

type hinted struct {
	error
	hint string
}

func (h hinted) Unwrap() error { return h.error }

// With returns err with a hint, which hides any that err already has.
// It returns nil if err is nil.
func With(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return hinted{err, fmt.Sprintf(format, args...)}
}

// Of returns the outermost hint in err's chain, or "".
func Of(err error) string {
	h, _ := errors.AsType[hinted](err)
	return h.hint
}
