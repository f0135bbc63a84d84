export CGO_ENABLED = 0
export PATH := $(CURDIR)/.tools/bin:$(PATH)

GOLANGCI_LINT = github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
FUZZTIME ?= 2m
# Many tests wait for a server or a timeout, so more run at once than there are cores.
TESTFLAGS = -count=1 -timeout=40m -parallel=4
# The tests in which one process of ours does several things at once.
RACE_TESTS ?= Soak|Refresh|Watch|Renew|Switch|Broker|Bound|Rotation|Share|Join|Guard|Mask

.PHONY: build demo deps test race lint soak fuzz bench dist clean

# Both binaries, into bin/.
build:
	@scripts/deps build
	go build -trimpath -o bin/ ./cmd/...

# Packs an example, mounts it, refreshes it and cleans up.
demo:
	@scripts/deps demo
	go build -trimpath -o bin/ ./cmd/envofs
	@scripts/demo

# Installs what the tests use.
deps:
	@scripts/deps test

test: deps build
	go test $(TESTFLAGS) ./...

# The race detector on every package's tests, and in the servers and the broker
# during the integration tests of RACE_TESTS. `make race RACE_TESTS=.` runs all of
# those. -short leaves out the ones whose time goes to other programs.
race: deps
	CGO_ENABLED=1 go test -race -short $(TESTFLAGS) $$(go list ./... | grep -v '/integration$$')
	CGO_ENABLED=1 go test -race -short $(TESTFLAGS) -run '$(RACE_TESTS)' ./integration

lint: .tools/bin/golangci-lint
	@unformatted=$$(gofmt -l $$(git ls-files '*.go')); [ -z "$$unformatted" ] || { echo "run gofmt on: $$unformatted"; exit 1; }
	golangci-lint run ./...
	shellcheck .ci/run scripts/* internal/agent/hook.bash
	GOOS=darwin GOARCH=arm64 go build -o /dev/null ./cmd/envofs

.tools/bin/golangci-lint: Makefile
	GOBIN=$(CURDIR)/.tools/bin go install $(GOLANGCI_LINT)
	@touch $@

# The long form of the soak tests. `make test` runs the short form.
soak: deps
	ENVOFS_SOAK=long go test -count=1 -timeout=60m -v -run '^TestSoak' ./integration

# Every fuzz target in turn.
fuzz:
	@git grep -o '^func Fuzz[A-Za-z]*' -- '*_test.go' | while IFS=': ' read -r file _ target; do \
		go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) "./$${file%/*}" || exit 1; \
	done

# Measures envofs beside its peers; see docs/performance.md.
bench: build
	@scripts/deps bench
	go run ./bench $(BENCHFLAGS)

# Release archives, a .deb and SHA256SUMS, into dist/.
dist:
	scripts/dist

clean:
	rm -rf bin dist .tools
