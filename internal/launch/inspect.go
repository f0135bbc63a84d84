package launch

import (
	"errors"
	"os"
	"slices"

	"github.com/envofs/envofs/internal/doctor"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/workdir"
)

// Doctor reports on the mount that a command's DIR names or, if there is none,
// on the machine.
func Doctor(dir, keyFile string) (report doctor.Report, err error) {
	m, err := Find(dir)
	if err == nil {
		if err = m.ReadJSON(mount.DoctorFile, &report); err == nil {
			return report, nil
		}
	}
	report = doctor.Machine(keyFile)
	switch {
	case errors.Is(err, mount.ErrNone) && dir == "":
		report.AddError(doctor.OK, "mount", errors.New(err.Error())) // without a fix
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
	*mount.Status
}

// Status describes the mount that a command's DIR names.
func Status(dir string) (Listing, error) {
	m, abandoned, err := locate(dir)
	if abandoned != "" {
		return troubled(abandoned, mount.ServerGone(abandoned)), nil
	} else if err != nil {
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
	listings := []Listing{}
	for _, m := range table.Own() {
		if listing := describe(m); listing.Live || m.Mounted() {
			listings = append(listings, listing)
		}
	}
	dirs, err := workdir.Attached()
	for _, dir := range dirs {
		if !slices.ContainsFunc(listings, func(l Listing) bool { return l.Dir == dir }) {
			listings = append(listings, troubled(dir, mount.ServerGone(dir)))
		}
	}
	return listings, err
}

func describe(m mount.Mount) Listing {
	status, err := m.Status()
	if err != nil {
		return troubled(m.Workdir(), err)
	}
	return Listing{Dir: m.Workdir(), Live: true, Status: &status}
}

func troubled(dir string, err error) Listing {
	return Listing{Dir: dir, Problem: err.Error(), Hint: hint.Of(err)}
}
