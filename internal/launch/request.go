package launch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/project"
	"github.com/envofs/envofs/internal/server"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/internal/workdir"
)

// ErrNothingToRecall means that neither the journal nor a project file says what a workdir is to have.
var ErrNothingToRecall = errors.New("no SOURCE is given, and there is no " + project.FileName + " and no earlier `envofs up` to repeat")

// WithSource gives a request the source that arg names, or the project's if arg is empty.
func WithSource(request server.Request, p project.Project, arg string, options source.Options) (_ server.Request, err error) {
	if len(request.Harnesses) == 0 && p.Owns(arg) {
		request.Harnesses = p.Harness
	}
	request.FromProject = arg == "" && options.Registry == "" && options.Ref == ""
	request.Source, err = p.Resolve(arg, options)
	return request, err
}

// Complete fills in a request for `envofs up` without a SOURCE. A source that the
// user last named for the workdir stays. Otherwise the project file is read afresh.
// What the request and options have already wins.
func Complete(request server.Request, options source.Options, user project.User) (server.Request, error) {
	dir, err := resolveWorkdir(request.Dir)
	if err != nil {
		return request, err
	}
	projectDir := project.Locate(dir)
	candidates := []string{dir}
	if request.Dir == "" {
		candidates = nearerThan(mount.Mount{}, "")
		if at := slices.Index(candidates, projectDir); at >= 0 {
			candidates = candidates[:at+1] // a workdir above the project is another project's
		}
	}
	entry, err := workdir.Lookup(candidates...)
	if err != nil && !errors.Is(err, workdir.ErrNoRecord) {
		return request, err
	}
	recipe := server.ReadRecipe(entry.Note)
	if recipe != nil {
		request.Dir = entry.Dir
	}

	switch {
	case recipe == nil && projectDir == "":
		return request, fmt.Errorf("%w in %s", ErrNothingToRecall, dir)
	case recipe != nil && (projectDir == "" || !recipe.FromProject && !request.Switch):
		options.Ref = cmp.Or(options.Ref, recipe.Ref)
		options.Registry = cmp.Or(options.Registry, recipe.Registry)
		options.Local = options.Registry == ""
		options.Require = recipe.Require
		request.Source, err = source.Resolve(recipe.Source, options)
		return withOptionsOf(*recipe, request), err
	}
	p, err := project.For("", dir, user)
	if err != nil {
		return request, err
	}
	request.Dir = cmp.Or(request.Dir, p.Dir)
	request, err = WithSource(request, p, "", options)
	if recipe != nil {
		request = withOptionsOf(*recipe, request)
	}
	return request, err
}

func withOptionsOf(recipe server.Recipe, request server.Request) server.Request {
	request.KeyFile = cmp.Or(request.KeyFile, recipe.KeyFile)
	request.Harnesses = append(recipe.Harnesses, request.Harnesses...)
	request.Secrets = cmp.Or(request.Secrets, recipe.Secrets)
	watch, _ := time.ParseDuration(recipe.Watch) // there may be none
	request.Watch = cmp.Or(request.Watch, watch)
	if len(request.AllowUIDs) == 0 {
		request.AllowUIDs = recipe.AllowUIDs
	}
	return request
}
