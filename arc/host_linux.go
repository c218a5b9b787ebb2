package arc

func localHost(getenv func(string) string) Host {
	return NewLinuxHost("/", getenv)
}

func samePath(a, b string) bool { return a == b }
