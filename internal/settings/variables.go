// Package settings reads the variables in the Arc agent's settings files, as people write them.
//
// The parsers are ours because the dotenv libraries give up at the first line that is
// not an assignment, expand an unknown name to nothing, and report no line numbers.
package settings

// Variable is one assignment. If its value could not be worked out, Err says why.
type Variable struct {
	Value string
	Line  int
	Err   error
}

// Variables holds the assignments in force, by name.
type Variables map[string]Variable
