package main

import (
	"context"
	"errors"
	"fmt"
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
	if err := set.Parse(args); err != nil {
		return err
	}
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
