package secret

import "github.com/envofs/envofs/pack"

// IsPlain reports whether a variable is configuration, which may be shown.
func IsPlain(v pack.Var) bool { return v.Mark == pack.MarkedPlain }
