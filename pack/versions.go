package pack

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Versions describes an environment directory, which holds v1, v2 and so on.
type Versions struct {
	// Numbers are those of the finished versions, in rising order.
	Numbers []int
	// Highest is the highest number in use, counting unfinished directories.
	Highest int
}

// ListVersions reads an environment directory.
func ListVersions(dir string) (Versions, error) {
	numbers, err := numbersIn(dir)
	if len(numbers) == 0 {
		return Versions{}, err
	}
	highest := numbers[len(numbers)-1]
	unfinished := func(n int) bool { return !IsPackDir(filepath.Join(dir, VersionDir(n))) }
	return Versions{slices.DeleteFunc(numbers, unfinished), highest}, nil
}

// NewestVersion returns the directory of the highest finished version in an
// environment directory, or "".
func NewestVersion(dir string) (string, error) {
	numbers, err := numbersIn(dir)
	for _, n := range slices.Backward(numbers) {
		if path := filepath.Join(dir, VersionDir(n)); IsPackDir(path) {
			return path, nil
		}
	}
	return "", err
}

func numbersIn(dir string) (numbers []int, err error) {
	file, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	names, err := file.Readdirnames(-1) // much quicker than os.ReadDir for a long history
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if n, ok := ParseVersionDir(name); ok {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers, nil
}

// VersionDir is the name of version n in an environment directory.
func VersionDir(n int) string { return "v" + strconv.Itoa(n) }

// ParseVersionDir is the reverse of VersionDir.
func ParseVersionDir(name string) (n int, ok bool) {
	n, _ = strconv.Atoi(strings.TrimPrefix(name, "v"))
	return n, n >= 1 && name == VersionDir(n)
}

// IsPackDir reports whether dir is a finished version: a pack directory, whose
// manifest is written last, or a sealed one.
func IsPackDir(dir string) bool {
	if IsSealed(dir) {
		return true
	}
	_, err := os.Lstat(filepath.Join(dir, ManifestFile))
	return err == nil
}
