package cluster

import (
	"cmp"
	"fmt"
	"strings"
)

const rbacGroup = "rbac.authorization.k8s.io"

// Manifest returns the grants as YAML, for kubectl apply. Go's quoted strings are also YAML's.
func (a Access) Manifest() ([]byte, error) {
	if err := a.check(); err != nil {
		return nil, err
	}
	var documents []string
	for _, g := range a.Grants() {
		comment := "# The machine may " + g.Purpose + ".\n"
		if g.ForNodes {
			comment = "# Nodes may " + g.Purpose + ". All nodes share this.\n"
		}
		add := func(kind, name, body string) {
			head := fmt.Sprintf("apiVersion: %s/v1\nkind: %s\nmetadata:\n  name: %q\n", rbacGroup, kind, name)
			if g.namespace() != "" {
				head += "  namespace: " + g.namespace() + "\n"
			}
			documents, comment = append(documents, comment+head+body), ""
		}
		if g.builtIn == "" {
			add(g.kind(), g.name, "rules:\n- "+strings.Join(g.rules(), "\n- ")+"\n")
		}
		for _, s := range g.subjects {
			add(g.kind()+"Binding", g.binding(s), fmt.Sprintf("roleRef: {apiGroup: %s, kind: %s, name: %q}\nsubjects:\n- {apiGroup: %[1]s, kind: %[4]s, name: %[5]q}\n",
				rbacGroup, g.kind(), g.role(), s.kind, s.name))
		}
	}
	return []byte(strings.Join(documents, "---\n")), nil
}

// Commands returns the unquoted words of the kubectl commands that make the same objects as Manifest.
func (g Grant) Commands() (commands [][]string) {
	kind := strings.ToLower(g.kind())
	add := func(words ...string) {
		if g.namespace() != "" {
			words = append(words, "--namespace="+g.namespace())
		}
		commands = append(commands, append([]string{"kubectl"}, words...))
	}
	if g.builtIn == "" {
		first := g.Allows[0]
		flags, exact := []string{"--verb=" + first.Verb, "--resource=" + first.Resource}, true
		for _, do := range g.Allows {
			if do.Resource != first.Resource {
				exact = false // kubectl create would allow every name on every resource
			} else if do.Name != "" {
				flags = append(flags, "--resource-name="+do.Name)
			}
		}
		if strings.Contains(first.Resource, "/") {
			// kubectl create refuses an audience as a resource, so start from what is public anyway.
			flags, exact = []string{"--verb=get", "--non-resource-url=/version"}, false
		}
		add(append([]string{"create", kind, g.name}, flags...)...)
		if !exact {
			add("patch", kind, g.name, `--patch={"rules": [`+strings.Join(g.rules(), ", ")+`]}`)
		}
	}
	for _, s := range g.subjects {
		add("create", kind+"binding", g.binding(s), "--"+kind+"="+g.role(), "--"+strings.ToLower(s.kind)+"="+s.name)
	}
	return commands
}

// rules returns a PolicyRule for each action, as JSON that is also YAML.
func (g Grant) rules() (rules []string) {
	for _, do := range g.Allows {
		rule := fmt.Sprintf(`{"apiGroups": [%q], "verbs": [%q], "resources": [%q]`, do.Group, do.Verb, do.Resource)
		if do.Name != "" {
			rule += fmt.Sprintf(`, "resourceNames": [%q]`, do.Name)
		}
		rules = append(rules, rule+"}")
	}
	return rules
}

func (g Grant) role() string      { return cmp.Or(g.builtIn, g.name) }
func (g Grant) namespace() string { return g.Allows[0].Namespace }

func (g Grant) kind() string {
	if g.namespace() != "" {
		return "Role"
	}
	return "ClusterRole"
}

// binding names a binding for each subject, so that adding or removing one leaves the others alone.
func (g Grant) binding(s subject) string {
	if g.ForNodes {
		return g.name
	}
	return g.name + s.suffix()
}

// suffix leaves out the two characters that an object's name cannot have.
func (s subject) suffix() string {
	return "-" + strings.NewReplacer("/", "-", "%", "-").Replace(s.name)
}
