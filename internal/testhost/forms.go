package testhost

import (
	"encoding/binary"
	"strings"
	"unicode/utf16"
)

// SavedForms returns text as editors, PowerShell and installers save it, by name.
func SavedForms(text string) map[string][]byte {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	wide := func(s string, order binary.AppendByteOrder) (data []byte) {
		for _, unit := range utf16.Encode([]rune(s)) {
			data = order.AppendUint16(data, unit)
		}
		return data
	}
	return map[string][]byte{
		"plain":           []byte(text),
		"CRLF":            []byte(crlf),
		"CR":              []byte(strings.ReplaceAll(text, "\n", "\r")),
		"BOM":             []byte("\ufeff" + crlf),
		"no last newline": []byte(strings.TrimRight(text, "\n")),
		"blank lines":     []byte("\n\n" + text + "\n\n"),
		"UTF-16LE":        wide("\ufeff"+crlf, binary.LittleEndian),
		"UTF-16BE":        wide("\ufeff"+crlf, binary.BigEndian),
	}
}
