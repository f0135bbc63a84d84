// Package integration tests the built binaries as a user would: on real
// mounts, in real containers, and with real agents.
//
// The tests run in mount, pid and network namespaces of their own. There no
// agent is their ancestor, only loopback can be reached, and no mount or
// process can outlive them.
package integration
