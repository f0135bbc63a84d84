// Package message words what envofs says: the hint that goes with an error,
// counts and lists, and other people's text, which has to stay text in a
// terminal, Markdown, a shell command or a git ignore file.
//
// An error says what went wrong, and its hint says what to type. Neither ever
// holds a secret value.
package message
