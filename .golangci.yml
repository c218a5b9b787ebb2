version: "2"
run:
  build-tags: [e2e]
linters:
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - forcetypeassert
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  settings:
    errcheck:
      # Closing what was only read, or a connection, has no failure worth reporting.
      exclude-functions:
        - (*os.File).Close
        - (io.Closer).Close
        - (net.Conn).Close
        - golang.org/x/sys/unix.Close
        - (golang.org/x/sys/windows/registry.Key).Close
        - os.RemoveAll
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
