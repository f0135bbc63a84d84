package integration

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestMCPClientGetsNamesAndNeverValues(t *testing.T) {
	u := newUser(t)
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil)
	session, err := client.Connect(t.Context(), &mcp.CommandTransport{Command: u.with("ENVO_KEY=").command("envofs", "mcp")}, nil)
	must(t, err)
	call := func(tool string) result {
		t.Helper()
		answer, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool})
		must(t, err)
		whole, err := json.Marshal(answer)
		must(t, err)
		r := result{t: t, Command: tool, Stdout: answer.Content[0].(*mcp.TextContent).Text, Stderr: string(whole)}
		if answer.IsError {
			r.Exit = 1
		}
		return r.hides("CANARY")
	}

	var tools []string
	for tool, err := range session.Tools(t.Context(), nil) {
		must(t, err)
		tools = append(tools, tool.Name)
	}
	if slices.Sort(tools); !slices.Equal(tools, []string{"doctor", "refresh", "secrets_list"}) {
		t.Errorf("the tools are %q", tools)
	}
	call("secrets_list").exits(1).says("no environment is mounted", "hint: `envofs up SOURCE`")
	call("doctor").ok().says("no environment is mounted")

	u.sh(`mkdir ../packs; cp -R "$FIXTURES/packs/fleet-agent/v1" ../packs; envofs up ../packs`).ok()
	var listed struct{ Names []string }
	var values map[string]string
	call("secrets_list").ok().decode(&listed)
	must(t, json.Unmarshal([]byte(readFile(t, fixture("expected/fleet-agent.v1.values.json"))), &values))
	if len(listed.Names) != len(values) || slices.ContainsFunc(listed.Names, func(name string) bool { return values[name] == "" }) {
		t.Errorf("the names are %q", listed.Names)
	}
	call("doctor").ok().says(`"ok":true`)
	call("refresh").ok().says(`"changed":false`)

	u.sh(`cp -R "$FIXTURES/packs/fleet-agent/v2" ../packs`).ok()
	call("refresh").ok().says(`"changed":true`, "acme/fleet-agent v2")
	u.sh(`cp -R ../packs/v2 ../packs/v3; echo damaged >../packs/v3/secrets.enc`).ok()
	call("refresh").exits(1)
	call("secrets_list").ok().says("acme/fleet-agent v2")

	u.run("cat", ".envo/control/audit").ok().hides("secrets/")
	must(t, session.Close())
}
