VERSION ?= 0.1.0
COMMIT := $(shell git describe --always --dirty --abbrev=12 --exclude='*' 2>/dev/null)
TESTFLAGS ?=

export ARCLOGIN_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/arclogin

BUILD = CGO_ENABLED=0 go build -trimpath -buildvcs=false \
	-ldflags '-s -w -X main.version=$(VERSION) -X main.commit=$(COMMIT)'
# The test cache cannot see that a test builds and runs the commands.
TEST = go test -count=1 $(TESTFLAGS)

.PHONY: build demo test lint e2e clean

build:
	$(BUILD) -o bin/ ./cmd/...

demo: build
	@bin/arc-emulator run -- sh scripts/demo "$(CURDIR)/bin/arclogin"

test:
	$(TEST) ./...

lint:
	@scripts/install-tools lint
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "run gofmt on: $$unformatted"; exit 1; }
	for os in linux windows darwin; do GOOS=$$os go build ./... && GOOS=$$os go vet -tags e2e ./... || exit; done
	for os in linux windows; do GOOS=$$os "$(ARCLOGIN_TOOLS)/lint/bin/golangci-lint" run || exit; done

e2e:
	@scripts/install-tools cluster kubelogin
	$(TEST) -tags e2e -v -parallel 2 -timeout 20m ./e2e

clean:
	rm -rf bin dist
