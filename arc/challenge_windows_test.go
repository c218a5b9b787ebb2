package arc

import "testing"

func TestKeyPathOnWindows(t *testing.T) {
	host := Host{KeyDir: `C:\ProgramData\Agent\Tokens`}
	for named, proper := range map[string]bool{
		`C:\ProgramData\Agent\Tokens\a.key`:          true,
		`c:\programdata\AGENT\tokens\a.key`:          true,
		`C:/ProgramData/Agent/Tokens/a.key`:          true,
		`D:\ProgramData\Agent\Tokens\a.key`:          false,
		`\ProgramData\Agent\Tokens\a.key`:            false,
		`\\server\C$\ProgramData\Agent\Tokens\a.key`: false,
		`C:\ProgramData\Agent\Tokens\..\Certs\a.key`: false,
		`C:\ProgramData\Agent\Tokens\b.txt:a.key`:    false,
		`C:\ProgramData\Agent\Tokens\a.key.`:         false,
	} {
		path, err := host.keyPath("Basic realm=" + named)
		if (err == nil) != proper || proper && path != host.KeyDir+`\a.key` {
			t.Errorf("%s: got %q, %v", named, path, err)
		}
	}
}
