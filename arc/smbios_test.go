package arc

import (
	"strings"
	"testing"
)

const (
	biosWithoutStrings = "\x00\x04\x00\x00" + "\x00\x00"
	systemStructure    = "\x01\x05\x01\x00\x01" + "Maker\x00\x00"
	chassisStructure   = "\x03\x09\x02\x00\x01\x03\x00\x00\x02" + "Maker\x00the-tag\x00\x00"
	endStructure       = "\x7f\x04\x03\x00" + "\x00\x00"
)

func TestChassisAssetTag(t *testing.T) {
	for table, want := range map[string]string{
		biosWithoutStrings + systemStructure + chassisStructure + endStructure: "the-tag",
		systemStructure + endStructure + chassisStructure:                      "",
		"\x03\x09\x02\x00\x01\x03\x00\x00\x00" + "Maker\x00\x00":               "",
		"\x03\x09\x02\x00\x01\x03\x00\x00\x07" + "Maker\x00\x00":               "",
		chassisStructure[:len(chassisStructure)-3]:                             "",
		"\x03\x00\x00\x00": "",
	} {
		if got := chassisAssetTag([]byte(table)); got != want {
			t.Errorf("%q: got %q, want %q", table, got, want)
		}
	}
}

func FuzzSMBIOS(f *testing.F) {
	f.Add([]byte(biosWithoutStrings + systemStructure + chassisStructure + endStructure))
	f.Fuzz(func(t *testing.T, table []byte) {
		if tag := chassisAssetTag(table); tag != "" && !strings.Contains(string(table), tag+"\x00") {
			t.Errorf("%q is not a string of the table", tag)
		}
	})
}
