package agent

import (
	"net"
	"slices"
	"testing"
)

func TestNoAgentMayStartBesideARealNetwork(t *testing.T) {
	interfaces, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	if !slices.ContainsFunc(interfaces, func(link net.Interface) bool { return link.Name != "lo" }) {
		t.Skip("this machine has only loopback")
	}
	t.Setenv("CI", "") // so that the refusal is a skip
	t.Run("refused", func(t *testing.T) {
		Codex.Require(t)
		t.Error("the agent was let through")
	})
}
