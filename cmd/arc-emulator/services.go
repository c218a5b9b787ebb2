package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"

	"github.com/arclogin/arclogin/internal/emulator"
)

const anyPort = "127.0.0.1:0"

// services is what run and serve have in common.
type services struct {
	options      emulator.Options
	faults       []string
	agentAddress string
	agentDelay   time.Duration
	cloud        bool
	cloudAddress string
	stateDir     string
	logFile      string
	// clusterCAFile, if set, gets a copy of the CA.
	clusterCAFile string

	// environment tells a client where the services are.
	environment []string
	stops       []func()
}

func addServiceFlags(set *pflag.FlagSet) *services {
	s := &services{agentAddress: emulator.AgentAddress, cloudAddress: anyPort}
	set.StringSliceVar(&s.faults, "fault", nil, "fail in this way, always or the first few times: `NAME[:TIMES]`")
	set.DurationVar(&s.options.Slowness, "slowness", 20*time.Second, "how long the slow faults hold a reply back")
	set.DurationVar(&s.agentDelay, "agent-delay", 0, "start the agent this late")
	set.DurationVar(&s.options.TokenLife, "token-life", 24*time.Hour, "how long tokens last")
	set.DurationVar(&s.options.ClockError, "clock-error", 0, "how far this machine's clock is ahead of the issuer's; may be negative")
	set.StringVar(&s.options.KeyPrefix, "key-prefix", "", "what challenges put before a key's file name, such as a Windows `path`")
	set.BoolVar(&s.cloud, "cloud", false, "also serve Entra, a registry and Resource Manager, through HTTPS_PROXY and SSL_CERT_FILE")
	set.StringVar(&s.options.RegistryRole, "registry-role", "AcrPull", "the `role` that every identity has on the registry")
	set.StringVar(&s.options.AzureCloud, "azure-cloud", "AzureCloud", "the tenant's `cloud`: AzureCloud, AzureUSGovernment or AzureChinaCloud")
	set.StringVar(&s.options.ClusterFile, "cluster-file", "", "a JSON `file` that describes the AKS cluster, read at each request; implies --cloud")
	set.StringVar(&s.stateDir, "state-dir", "", "keep the signing key and the CA in this `directory`, across restarts")
	set.StringVar(&s.logFile, "log", "", "write a line for each request to this `file`")
	return s
}

func (s *services) stop() {
	for _, stop := range s.stops {
		stop()
	}
}

// start serves the VM service, the agent if it has an address, and the cloud if asked.
func (s *services) start(plan *emulator.Plan) error {
	dir, err := os.MkdirTemp("", "arc-emulator-")
	if err != nil {
		return err
	}
	s.stops = append(s.stops, func() { _ = os.RemoveAll(dir) })
	if s.options.KeyDir == "" {
		s.options.KeyDir = dir
	}
	if s.logFile != "" {
		file, err := os.Create(s.logFile)
		if err != nil {
			return err
		}
		s.options.Log = file // left open: a request may be logged until the process ends
	}
	s.options.Faults = plan.Strikes
	keys, err := s.keys()
	if err != nil {
		return err
	}
	s.options.SigningKey = keys.Signing
	e, err := emulator.New(s.options)
	if err != nil {
		return err
	}

	vm, err := e.ServeVM(anyPort)
	if err != nil {
		return err
	}
	// Set even when it is stopped, so that no client falls back on the real address.
	s.environment = append(s.environment, "ARCLOGIN_VM_ENDPOINT=http://"+vm.Address)
	if plan.Always(emulator.VMStopped) {
		vm.Close()
	}
	if s.cloud || s.options.ClusterFile != "" {
		if err := s.startCloud(e, keys.Authority, dir); err != nil {
			return err
		}
	}
	if s.agentAddress == "" || plan.Always(emulator.Stopped) {
		return nil
	}
	if s.agentDelay == 0 {
		_, err = e.ServeAgent(s.agentAddress)
		return err
	}
	time.AfterFunc(s.agentDelay, func() {
		if _, err := e.ServeAgent(s.agentAddress); err != nil {
			fmt.Fprintln(os.Stderr, "arc-emulator:", err)
		}
	})
	return nil
}

func (s *services) keys() (emulator.Keys, error) {
	if s.stateDir == "" {
		return emulator.NewKeys()
	}
	return emulator.KeptKeys(s.stateDir)
}

func (s *services) startCloud(e *emulator.Emulator, ca *emulator.Authority, dir string) error {
	cloud, err := e.ServeCloud(s.cloudAddress, ca)
	if err != nil {
		return err
	}
	proxy, err := e.ServeProxy(anyPort, cloud)
	if err != nil {
		return err
	}
	files, err := e.ApplicationFiles(ca)
	if err != nil {
		return err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return err
		}
	}
	if s.clusterCAFile != "" {
		if err := os.WriteFile(s.clusterCAFile, emulator.CertificatePEM(ca.Certificate), 0o644); err != nil {
			return err
		}
	}
	caFile := filepath.Join(dir, "ca.pem")
	s.environment = append(s.environment, "HTTPS_PROXY=http://"+proxy.Address, "SSL_CERT_FILE="+caFile, "ARC_EMULATOR_DIR="+dir, "NO_PROXY=", "no_proxy=")
	return os.WriteFile(caFile, emulator.CertificatePEM(ca.Certificate), 0o644)
}
