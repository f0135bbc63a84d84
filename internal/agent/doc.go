// Package agent decides what is an agent, and leads an agent's shell commands
// through envofs.
//
// [Among] and [StartedUs] tell an agent's processes from the user's, and [Find]
// tells whether a command line starts one. All go by the table in package harness.
//
// An agent that envofs starts holds no secret. Its environment has a [Session],
// which says where the values are, and hooks that make bash, zsh and Claude
// Code call envofs for each command. A shell that reads no hook gets no secrets.
package agent
