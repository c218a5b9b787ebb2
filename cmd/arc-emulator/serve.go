package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/arclogin/arclogin/internal/emulator"
	"github.com/arclogin/arclogin/internal/sandbox"
)

func serve(args []string) error {
	set := newFlagSet("serve [FLAGS]")
	s := addServiceFlags(set)
	set.StringVar(&s.agentAddress, "listen", emulator.AgentAddress, "the agent's loopback `address`")
	set.StringVar(&s.options.KeyDir, "key-dir", sandbox.KeyDir, "the `directory` for challenge keys; it must exist")
	set.StringVar(&s.cloudAddress, "cloud-listen", anyPort, "the loopback `address` of Entra, the registry and Resource Manager; implies --cloud")
	set.Func("upstream", "serve images from the registry at this `URL`, which asks for no login; implies --cloud", s.setUpstream)
	if err := set.Parse(args); err != nil {
		return err
	}
	s.cloud = s.cloud || set.Changed("cloud-listen") || set.Changed("upstream")
	if set.NArg() > 0 {
		return errors.New("serve takes no command; see 'arc-emulator run --help'")
	}
	plan, err := emulator.ParsePlan(s.faults...)
	if err != nil {
		return err
	}
	if _, err := os.Stat(s.options.KeyDir); err != nil {
		return fmt.Errorf("%w; create it, or give --key-dir", err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	defer s.stop()
	if err := s.start(plan); err != nil {
		return err
	}
	fmt.Printf("IMDS_ENDPOINT=http://%s\n%s\n", s.agentAddress, strings.Join(s.environment, "\n"))
	<-ctx.Done()
	return nil
}

func (s *services) setUpstream(text string) error {
	upstream, err := url.Parse(text)
	if err != nil || upstream.Host == "" || upstream.Scheme != "http" && upstream.Scheme != "https" {
		return errors.New("not a URL such as http://127.0.0.1:5000")
	}
	s.options.Upstream = upstream
	return nil
}
