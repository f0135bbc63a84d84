export CGO_ENABLED = 0
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: build
build:
	go build -trimpath -o bin/ ./cmd/...
