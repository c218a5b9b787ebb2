// Command floor is the least that a Go program can do to get a token from the agent.
package main

import "github.com/arclogin/arclogin/e2e/bench/handshake"

func main() { handshake.Main() }
