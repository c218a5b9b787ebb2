package credential

import (
	"slices"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
)

func contextNames(c *clientcmdv1.Config) (names []string) {
	for _, context := range c.Contexts {
		names = append(names, context.Name)
	}
	return names
}

func clusterNames(c *clientcmdv1.Config) (names []string) {
	for _, cluster := range c.Clusters {
		names = append(names, cluster.Name)
	}
	return names
}

func userNames(c *clientcmdv1.Config) (names []string) {
	for _, user := range c.AuthInfos {
		names = append(names, user.Name)
	}
	return names
}

func hasRepeats(names []string) bool {
	distinct := slices.Compact(slices.Sorted(slices.Values(names)))
	return len(distinct) != len(names)
}

// userNamed returns a user that is known to exist.
func userNamed(c *clientcmdv1.Config, name string) *clientcmdv1.AuthInfo {
	return &c.AuthInfos[slices.Index(userNames(c), name)].AuthInfo
}

// unusedUserName also avoids a name that a context uses and another file may define.
func unusedUserName(c *clientcmdv1.Config, name string) string {
	taken := userNames(c)
	for _, context := range c.Contexts {
		taken = append(taken, context.Context.AuthInfo)
	}
	for slices.Contains(taken, name) {
		name += "-1"
	}
	return name
}
