package main

import (
	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/author"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/source"
)

// runMine is `pack --mine`, whose argument may be any SOURCE.
func (p *packFlags) runMine(arg string) error {
	if err := p.check(); err != nil {
		return err
	}
	makesAVersion := p.from+p.input.ContextFile+p.Bundle+p.Message+p.storeDir+p.base+string(p.Prefer) != ""
	if makesAVersion || p.Changes.CheckForOwn() != nil {
		return cli.Usage(author.ErrNotForOwn)
	}
	spec, err := resolve(arg, source.Options{Registry: p.registryURL, Trust: p.Trust})
	if err != nil {
		return err
	}
	shared, err := p.peek(spec)
	if err != nil {
		return err
	}
	if err := p.Changes.ReadInput(p.input, say); err != nil {
		return err
	}
	result, err := p.Changes.ApplyToOwn(spec.OwnOf(shared), shared, p.key)
	switch {
	case err != nil:
		return err
	case *p.asJSON:
		return printJSON(result)
	}
	printLine("this machine has %s of its own for %s; a live mount follows at `envofs refresh`", message.Count(len(result.Own), "variable"), result.Ref)
	rows := appendRow(nil, "own", message.Some(result.Own))
	return printTable(appendRow(rows, "built from them", message.Some(result.Following)))
}
