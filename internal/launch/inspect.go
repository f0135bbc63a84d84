package launch

import (
	"errors"
	"fmt"
	"slices"

	"github.com/envofs/envofs/internal/doctor"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/quote"
	"github.com/envofs/envofs/internal/workdir"
)

// Doctor reports on the mount that a command's DIR names or, if there is none,
// on the machine.
func Doctor(dir, keyFile string) (report doctor.Report, err error) {
	m, err := mount.Find(dir)
	if err == nil && !m.Dead() {
		err = m.ReadJSON(mount.DoctorFile, &report)
		return report, err
	} else if err != nil && !errors.Is(err, mount.ErrNone) {
		return report, err
	}
	report = doctor.Machine(keyFile)
	if err == nil {
		report.AddError(doctor.Fail, "mount", serverGone(m.Workdir()))
	} else if at, _ := leftover(dir, m); at != "" {
		report.AddError(doctor.Fail, "mount", serverGone(at))
	} else if dir != "" {
		report.AddError(doctor.Fail, "mount", err)
	} else {
		report.AddError(doctor.OK, "mount", errors.New(err.Error()))
	}
	return report, nil
}

func serverGone(dir string) error {
	return hint.With(fmt.Errorf("the server for %s is gone", dir), "mount it again, or clean up with `envofs down %s`", quote.Shell(dir))
}

// A Listing is a mount as `envofs status` shows it.
type Listing struct {
	Dir string `json:"dir"`
	// Live is false if the server is gone. There is no Status then.
	Live bool `json:"live"`
	*mount.Status
}

// Status describes the mount that a command's DIR names.
func Status(dir string) (Listing, error) {
	m, err := mount.Find(dir)
	if at, _ := leftover(dir, m); at != "" {
		return Listing{Dir: at}, nil
	} else if err != nil {
		return Listing{}, err
	}
	return describe(m)
}

// List describes all of this user's mounts, and the workdirs that have lost theirs.
func List() ([]Listing, error) {
	table, err := mount.ReadTable()
	if err != nil {
		return nil, err
	}
	listings := []Listing{}
	for _, m := range table.Own() {
		if listing, err := describe(m); err == nil {
			listings = append(listings, listing)
		} else if err := ignoreIfGone(m, err); err != nil {
			return nil, err
		}
	}
	dirs, err := workdir.Attached()
	for _, dir := range dirs {
		if !slices.ContainsFunc(listings, func(l Listing) bool { return l.Dir == dir }) {
			listings = append(listings, Listing{Dir: dir})
		}
	}
	return listings, err
}

func describe(m mount.Mount) (Listing, error) {
	if m.Dead() {
		return Listing{Dir: m.Workdir()}, nil
	}
	status, err := m.Status()
	return Listing{m.Workdir(), true, &status}, err
}
