//go:build linux

// Command remote is the tests' way into the guest. It has no login, and listens only on the
// guest's address in the tests' private network.
package main

import (
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

func main() {
	http.HandleFunc("POST /", run)
	http.HandleFunc("PUT /", write)
	log.Fatal(http.ListenAndServe(os.Args[1], nil))
}

// run runs the body as a script, in the environment of a login: without the agent's variables.
func run(w http.ResponseWriter, r *http.Request) {
	script, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	cmd := exec.CommandContext(r.Context(), "bash", "-e", "-o", "pipefail", "-c", string(script))
	cmd.Dir = "/root"
	cmd.Env = []string{"HOME=/root", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 5 * time.Second

	// Streamed, so that a script that hangs still shows how far it got.
	w.Header().Set("Trailer", "Exit-Code")
	cmd.Stdout = flusher{w}
	cmd.Stderr = cmd.Stdout
	_ = cmd.Run() // the exit code says it all: -1 if there is none
	w.Header().Set("Exit-Code", strconv.Itoa(cmd.ProcessState.ExitCode()))
}

type flusher struct{ http.ResponseWriter }

func (f flusher) Write(data []byte) (int, error) {
	count, err := f.ResponseWriter.Write(data)
	if err != nil {
		return count, err
	}
	return count, http.NewResponseController(f.ResponseWriter).Flush()
}

// write puts the body in the file at the URL's path.
func write(w http.ResponseWriter, r *http.Request) {
	content, err := io.ReadAll(r.Body)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(r.URL.Path), 0o755)
	}
	if err == nil {
		err = os.WriteFile(r.URL.Path, content, 0o644)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}
