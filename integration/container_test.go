package integration

import (
	"fmt"
	"os"
	"strconv"
	"syscall"
	"testing"
)

const (
	enterInProject = "/project/.envo/enter"
	// busybox's env has no -0.
	printEnviron = "cat /proc/self/environ"
)

func TestContainerGetsItsEnvironmentFromOneBind(t *testing.T) {
	allowOtherUsers(t)
	for _, users := range []struct{ mounter, container uint32 }{
		{0, 0}, {0, guestUID}, {ordinaryUID, ordinaryUID}, {ordinaryUID, 0}, {ordinaryUID, guestUID},
	} {
		t.Run(fmt.Sprintf("mounted by %d for %d", users.mounter, users.container), func(t *testing.T) {
			forBothEngines(t, func(t *testing.T, engine containerEngine) {
				u := newUser(t)
				if users.mounter != 0 {
					u = newOrdinaryUser(t)
				}
				source, release := fleetVersions(u)
				up := []string{"up", source, "--secrets", "closed"}
				if users.container != users.mounter {
					up = append(up, "--allow-uid", fmt.Sprint(users.container))
				}
				u.envofs(up...).ok()
				c := engine.start(u, containerSpec{UID: users.container, Binds: []string{u.Dir + ":/project"}, Entrypoint: []string{enterInProject}})

				c.sh("cat /project/.envo/ENVIRONMENT.md /project/.claude/rules/envo.md").ok().says("version 1", "`.envo/enter sh -c").hides("CANARY")
				c.sh("/project/.claude/skills/agents-debug/scripts/check.sh").ok().prints("check v1\n")
				c.sh("~/.claude/skills/agents-debug/scripts/check.sh").ok().prints("check v1\n")
				c.sh("cat ~/.codex/auth.json").ok().prints(u.read("~/.codex/auth.json"))
				c.sh("cat /project/.env.d/fleet-agent.local").exits(1).says("Permission denied")
				wantFleetValues(c.sh(printEnviron), "v1")

				release()
				c.sh("echo 1 >/project/.envo/control/refresh").ok()
				c.sh("/project/.claude/skills/agents-debug/scripts/check.sh").ok().prints("check v2\n")
				c.sh("test -f /project/.claude/skills/triage/SKILL.md").ok()
				wantFleetValues(c.sh(enterInProject+" "+printEnviron+" 2>/dev/null"), "v2")
				c.sh("ls ~/.claude/skills").ok().prints("agents-debug\ntriage\n")
			})
		})
	}
}

func TestContainerBindsTheMountpointOrOnlyItsEnvo(t *testing.T) {
	allowOtherUsers(t)
	forBothEngines(t, func(t *testing.T, engine containerEngine) {
		u := newOrdinaryUser(t)
		source, release := fleetVersions(u)
		view := u.mount(source, "--allow-uid", strconv.Itoa(guestUID))
		c := engine.start(u, containerSpec{UID: guestUID, Binds: []string{view.Dir + ":/view", view.Dir + "/.envo:/envo"}, Entrypoint: []string{"/envo/enter"}})
		wantFleetValues(c.sh(printEnviron), "v1")
		c.sh("cat /view/.envo/secrets/keys/PORT").ok().prints("8080")

		release()
		view.envofs("refresh").ok()
		wantFleetValues(c.sh("/view/.envo/enter "+printEnviron+" 2>/dev/null"), "v2")
		c.sh("~/.claude/skills/agents-debug/scripts/check.sh").ok().prints("check v2\n")
	})
}

func TestPodmanStoresNoValue(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.envofs("up", fixture("packs/fleet-agent")).ok()
	c := podman.start(u, containerSpec{Binds: []string{u.Dir + ":/project"}, Entrypoint: []string{enterInProject}})
	// Printing a value would put it in the container's log.
	const hasValue = `case $OPENAI_API_KEY in fake-openai-CAN*) ;; *) exit 1 ;; esac`
	c.sh(hasValue).ok()

	podman := func(args ...string) result {
		argv := c.podman(args...)
		return c.host.run(argv[0], argv[1:]...)
	}
	podman("exec", "agent", enterInProject, "sh", "-c", hasValue).ok()
	podman("exec", "agent", "sh", "-c", hasValue).exits(1)
	podman("inspect", "agent").ok().says(enterInProject).hides("CANARY")
	c.host.run("grep", "-rlD", "skip", enterInProject, ".").ok().says("storage/")
	c.host.run("grep", "-rlD", "skip", "CANARY", ".").exits(1)
}

func TestOnlyAllowedUIDsOpenAnything(t *testing.T) {
	allowOtherUsers(t)
	forBothUsers(t, func(t *testing.T, u *user) {
		source, release := fleetVersions(u)
		view := u.mount(source, "--secrets", "open", "--allow-uid", strconv.Itoa(guestUID), "--allow-uid", "1235")
		// The paths are absolute, since an outsider cannot change to the directory.
		reads := []string{
			"cat $1/.envo/secrets/env", "cat $1/.envo/secrets/env.sh", "cat $1/.envo/secrets/keys/PORT", "cat $1/.envo/secrets/auth/codex",
			"cat $1/.env.d/fleet-agent.local", "cat $1/CLAUDE.md", "cat $1/.envo/doctor", "cat $1/.envo/control/status",
			"ls $1", "ls $1/.envo/skills", "ls $1/.envo/secrets/keys", "$1/.envo/skills/agents-debug/scripts/check.sh", "$1/.envo/enter true",
		}
		outsiders := []uint32{strangerUID}
		if u.uid != 0 {
			outsiders = append(outsiders, 0)
		}
		refused := func() {
			for _, uid := range outsiders {
				for _, read := range append(reads, "echo 1 >$1/.envo/control/refresh") {
					if r := u.as(uid).sh(read, view.Dir).says("Permission denied").hides("CANARY"); r.Exit == 0 {
						r.fail("want uid %d to fail", uid)
					}
				}
			}
		}
		release()
		refused()
		for _, uid := range []uint32{u.uid, guestUID, 1235} {
			for _, read := range reads {
				u.as(uid).sh(read, view.Dir).ok()
			}
		}
		refused() // now that the kernel has cached it all
		if status := view.status(); status.PackVersion != 1 {
			t.Errorf("an outsider refreshed the mount to v%d", status.PackVersion)
		}
	})
}

func TestSecondUIDInAContainerIsRefusedBeforeAndAfterTheOwner(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"private": nil, "shared": {"--allow-uid", strconv.Itoa(guestUID)}} {
		t.Run(name, func(t *testing.T) {
			forBothEngines(t, func(t *testing.T, engine containerEngine) {
				u := newUser(t)
				u.envofs(append([]string{"up", fixture("packs/fleet-agent")}, flags...)...).ok()
				c := engine.start(u, containerSpec{UID: strangerUID, Binds: []string{u.Dir + ":/project"}})
				for _, file := range []string{".envo/secrets/env", ".env.d/fleet-agent.local", ".claude/rules/envo.md"} {
					c.sh("cat /project/" + file).exits(1).says("Permission denied")
					u.read(file)
					c.sh("cat /project/" + file).exits(1).says("Permission denied")
				}
			})
		})
	}
}

func TestAllowUIDNamesUserAllowOtherWhenItIsMissing(t *testing.T) {
	u := newOrdinaryUser(t)
	u.envofs("up", fixture("packs/fleet-agent"), "--allow-uid", "0").exits(1).says("user_allow_other", "/etc/fuse.conf")
	u.run("ls", "-A").ok().prints("")
}

func TestUnmountingOnTheHostRevokesAContainersBind(t *testing.T) {
	t.Parallel()
	for name, unmount := range map[string]string{"down": "envofs down .", "umount": "umount .envo"} {
		t.Run(name, func(t *testing.T) {
			forBothEngines(t, func(t *testing.T, engine containerEngine) {
				u := newUser(t)
				u.envofs("up", fixture("packs/fleet-agent")).ok()
				c := engine.start(u, containerSpec{Binds: []string{u.Dir + ":/project", u.Dir + "/.envo:/envo"}})
				reads := []string{
					"cat /envo/secrets/env", "cat /envo/secrets/auth/codex", "cat /envo/ENVIRONMENT.md", "cat /project/.claude/rules/envo.md",
					"cat /envo/skills/agents-debug/SKILL.md", "/envo/enter test x", "test -n \"$(ls /envo/skills)\"",
				}
				for _, read := range reads {
					c.sh(read).ok()
				}

				u.sh(unmount).ok()
				if name == "umount" { // down itself waits
					eventually(t, "the server has exited", func() bool { return len(backgroundBelow(u.Root)) == 0 })
				}
				for _, read := range reads {
					if r := c.sh(read).hides("CANARY"); r.Exit == 0 {
						r.fail("want a failure")
					}
				}
				u.run("ls", "-A").ok().prints("")
			})
		})
	}
}

func TestViewReturnsToASlaveBindAfterTheServerIsKilled(t *testing.T) {
	t.Parallel()
	for name, command := range map[string]string{"up": `envofs up "$1"`, "mount": `mkdir -p view; envofs mount "$1" view`} {
		t.Run(name, func(t *testing.T) {
			forBothEngines(t, func(t *testing.T, engine containerEngine) {
				u := newUser(t)
				shareMounts(t, u.Dir)
				source, release := fleetVersions(u)
				u.sh(command, source).ok()
				view, enter := u, enterInProject
				if name == "mount" {
					view, enter = u.in("view"), "/project/view/.envo/enter"
				}
				c := engine.start(u, containerSpec{Binds: []string{u.Dir + ":/project:rslave"}, Entrypoint: []string{enter}})

				must(t, syscall.Kill(view.status().PID, syscall.SIGKILL))
				eventually(t, "the janitor has cleaned up", func() bool { return len(backgroundBelow(u.Root)) == 0 })
				c.sh("cat ~/.codex/auth.json").exits(1)

				release()
				u.sh(command, source).ok()
				c.sh("cat ~/.codex/auth.json").ok()
				wantFleetValues(c.sh(enter+" "+printEnviron+" 2>/dev/null"), "v2")
			})
		})
	}
}

func TestContainerLeavesTheHostsHomeAloneWhereverItIsBound(t *testing.T) {
	t.Parallel()
	for name, bind := range map[string]string{"all of it": "", "an agent's directory": "/.claude"} {
		t.Run(name, func(t *testing.T) {
			forBothEngines(t, func(t *testing.T, engine containerEngine) {
				u := newUser(t)
				must(t, os.Mkdir(u.Home+"/.claude", 0o755))
				view := u.mount(fixture("packs/fleet-agent"))
				c := engine.start(u, containerSpec{Binds: []string{view.Dir + ":/project", u.Home + bind + ":" + containerHome + bind}, Entrypoint: []string{enterInProject}})
				wantFleetValues(c.sh(printEnviron), "v2")
				u.run("find", u.Home, "-type", "l", "-o", "-name", "skills").ok().prints("")
				if bind != "" {
					c.sh("cat ~/.codex/auth.json").ok()
				}
			})
		})
	}
}

// This is packaging/containers/pod.yaml, with podman in place of the kubelet.
func TestSidecarServesAnotherContainer(t *testing.T) {
	t.Parallel()
	if raceEnabled() {
		t.Skip("the race detector's binary is not static")
	}
	u := newUser(t)
	shareMounts(t, u.Dir)
	agent := podman.start(u, containerSpec{UID: guestUID, Binds: []string{u.Dir + ":/project:rslave"}})
	sidecar := podman.start(u, containerSpec{
		Binds:       []string{u.Dir + ":/workspace:rshared", binDir + ":/opt:ro", fixture("") + ":/fixtures:ro"},
		PodmanFlags: []string{"--cap-add", "SYS_ADMIN", "--device", "/dev/fuse"},
	})
	sidecar.sh(fmt.Sprint("/opt/envofs up /fixtures/packs/fleet-agent --dir /workspace --key-file /fixtures/test.key --secrets closed --allow-uid ", guestUID)).ok()
	sidecar.sh("/opt/envofs status /workspace").ok()

	wantFleetValues(agent.sh(enterInProject+" "+printEnviron), "v2")
	agent.sh("cat ~/.codex/auth.json /project/.claude/rules/envo.md").ok()
	agent.sh("cat /project/.envo/secrets/env").exits(1).says("Permission denied")
	sidecar.sh("/opt/envofs down /workspace").ok()
	agent.sh("ls -A /project").ok().prints("")
}
