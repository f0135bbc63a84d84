// Package mcp serves a mount to an agent over the Model Context Protocol.
//
// It reads the mount's status and doctor files, which hold names only. It opens
// no secret file and has no key, so it has no value to return.
package mcp

import (
	"context"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/envofs/envofs/internal/doctor"
	"github.com/envofs/envofs/internal/launch"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/mount"
)

const usage = `Write $NAME in a command and run it as: envofs run -c 'some-command "$NAME"'. ` +
	"Never print a value or ask the user for one. The user adds a secret with `envofs pack`; then call refresh."

// Serve answers a client on stdin and stdout until it leaves. The mount is
// looked up for each call, so it may come and go meanwhile.
func Serve(ctx context.Context, dir, version string) error {
	server := mcp.NewServer(&mcp.Implementation{Name: "envofs", Version: version}, &mcp.ServerOptions{Instructions: usage})
	readOnly := &mcp.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)}

	addTool(server, &mcp.Tool{
		Name: "secrets_list", Annotations: readOnly,
		Description: "List the names of this environment's secrets. No tool gives their values.",
	}, func() (secrets, error) {
		status, err := ask(dir, mount.Mount.Status)
		return secrets{status.Version(), status.SecretKeys, usage}, err
	})
	addTool(server, &mcp.Tool{
		Name: "doctor", Annotations: readOnly,
		Description: "Say which secrets, skills or logins this environment lacks, and how the user can supply them.",
	}, func() (doctor.Report, error) { return launch.Doctor(dir, "") })
	addTool(server, &mcp.Tool{
		Name: "refresh", Annotations: &mcp.ToolAnnotations{DestructiveHint: new(false), IdempotentHint: true},
		Description: "Move to the newest version of this environment. Commands started with `envofs run` then get its values.",
	}, func() (refreshed, error) {
		status, err := ask(dir, mount.Mount.Refresh)
		return refreshed{status.Version(), err == nil && status.LastRefresh != nil && status.LastRefresh.Changed}, err
	})
	return server.Run(ctx, &mcp.StdioTransport{})
}

type secrets struct {
	Environment string   `json:"environment"`
	Names       []string `json:"names"`
	Usage       string   `json:"usage"`
}

type refreshed struct {
	Environment string `json:"environment"`
	Changed     bool   `json:"changed"`
}

func ask(dir string, question func(mount.Mount) (mount.Status, error)) (mount.Status, error) {
	m, err := launch.Find(dir)
	if err != nil {
		return mount.Status{}, err
	}
	return question(m)
}

// addTool adds a tool that takes no arguments, and whose errors keep their hints.
func addTool[Result any](server *mcp.Server, tool *mcp.Tool, call func() (Result, error)) {
	mcp.AddTool(server, tool, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, Result, error) {
		result, err := call()
		if next := message.HintOf(err); next != "" {
			err = fmt.Errorf("%w\nhint: %s", err, next)
		}
		return nil, result, err
	})
}
