package launch

import (
	"errors"
	"os"
	"slices"
	"sync"

	"github.com/envofs/envofs/internal/doctor"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/project"
	"github.com/envofs/envofs/internal/server"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/internal/workdir"
)

// Doctor reports on the mount that a command's DIR names or, if there is none,
// on the machine.
func Doctor(dir, keyFile string) (report doctor.Report, err error) {
	m, err := Find(dir)
	if err == nil {
		err = m.ReadJSON(mount.DoctorFile, &report)
	}
	if err == nil {
		return report, nil
	}
	report = doctor.Machine(keyFile)
	switch {
	case errors.Is(err, mount.ErrNone) && dir == "":
		text := err.Error() // without a fix
		if project.Locate("") != "" {
			text += "; the project's environment is checked only after `envofs up`"
		}
		report.AddError(doctor.OK, "mount", errors.New(text))
	case errors.Is(err, os.ErrNotExist):
		return report, err
	default:
		report.AddError(doctor.Fail, "mount", err)
	}
	return report, nil
}

// A Listing is a mount as `envofs status` shows it.
type Listing struct {
	Dir  string `json:"dir"`
	Live bool   `json:"live"`
	// A mount that is not live has a Problem and its Hint, and no Status.
	Problem string `json:"problem,omitempty"`
	Hint    string `json:"hint,omitempty"`
	// Was is how a workdir that has lost its mount was attached, and Ended is why
	// it lost it, as far as these are known.
	Was   *server.Recipe `json:"was,omitempty"`
	Ended workdir.Ending `json:"ended,omitzero"`
	*mount.Status
}

// Status describes the mount that a command's DIR names.
func Status(dir string) (Listing, error) {
	m, lost, err := locate(dir)
	switch {
	case lost != nil:
		return describeLost(*lost), nil
	case err != nil:
		return Listing{}, err
	}
	return describe(m), nil
}

// List describes all of this user's mounts, and the workdirs that have lost theirs.
func List() ([]Listing, error) {
	table, err := mount.ReadTable()
	if err != nil {
		return nil, err
	}
	// All are asked at once, so that stopped servers cost one wait between them.
	own := table.Own()
	listings := make([]Listing, len(own))
	var asking sync.WaitGroup
	for i, m := range own {
		asking.Go(func() {
			if listing := describe(m); listing.Live || m.Mounted() {
				listings[i] = listing
			}
		})
	}
	asking.Wait()
	listings = slices.DeleteFunc(listings, func(l Listing) bool { return l.Dir == "" })

	entries, err := workdir.Entries()
	for _, entry := range entries {
		if !entry.Changing && !slices.ContainsFunc(listings, func(l Listing) bool { return l.Dir == entry.Dir }) {
			listings = append(listings, describeLost(entry))
		}
	}
	return listings, err
}

func describe(m mount.Mount) Listing {
	status, err := m.Status()
	if err == nil {
		return Listing{Dir: m.Workdir(), Live: true, Status: &status}
	}
	if errors.Is(err, mount.ErrDead) {
		if entry, err := workdir.Lookup(m.Workdir()); err == nil {
			return describeLost(entry)
		}
	}
	return troubled(m.Workdir(), err)
}

func describeLost(entry workdir.Entry) Listing {
	listing := troubled(entry.Dir, lostError(entry))
	listing.Was, listing.Ended = server.ReadRecipe(entry.Note), entry.Ending
	return listing
}

func troubled(dir string, err error) Listing {
	return Listing{Dir: dir, Problem: err.Error(), Hint: message.HintOf(err)}
}

// An Environment is one of the local store, with the live mounts that show it.
type Environment struct {
	source.Environment
	Up []PlaceUp `json:"up"`
}

// A PlaceUp is a mountpoint or a workdir that shows an environment.
type PlaceUp struct {
	Dir         string `json:"dir"`
	PackVersion int    `json:"packVersion"`
	Source      string `json:"source"`
}

// Environments lists the local store. If some mounts cannot be listed, it says so and goes on.
func Environments(say func(format string, args ...any)) ([]Environment, error) {
	store := source.LocalStore()
	refs, err := store.Refs()
	if err != nil {
		return nil, err
	}
	stored, err := store.Describe(refs)
	if err != nil {
		return nil, err
	}
	mounts, err := List()
	if err != nil {
		say("cannot tell all that is up: %v", err)
	}
	environments := []Environment{}
	for _, environment := range stored {
		up := []PlaceUp{}
		for _, m := range mounts {
			if m.Live && m.Project+"/"+m.Environment == environment.Ref {
				up = append(up, PlaceUp{m.Dir, m.PackVersion, m.Source})
			}
		}
		environments = append(environments, Environment{environment, up})
	}
	return environments, nil
}
