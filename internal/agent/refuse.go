package agent

import (
	"errors"

	"github.com/envofs/envofs/internal/message"
)

// Refuse returns an error if this process runs on an agent's behalf. It is for the
// commands that show a value or a key, which are for people.
func Refuse(command string) error {
	if !StartedUs() {
		return nil
	}
	return message.WithHint(errors.New(command+" does not serve an agent"), "run it yourself, in a terminal outside the agent")
}
