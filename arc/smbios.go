package arc

import "bytes"

// chassisAssetTag finds the asset tag in an SMBIOS structure table (DMTF DSP0134).
// Only Windows needs it; it is portable so that it can be fuzzed anywhere.
func chassisAssetTag(table []byte) string {
	const (
		headerSize    = 4
		chassis       = 3
		endOfTable    = 127
		assetTagField = 8
	)
	for len(table) >= headerSize {
		kind, size := table[0], int(table[1])
		if kind == endOfTable || size < headerSize || size > len(table) {
			break
		}
		// Fixed fields are followed by NUL-ended strings, which they refer to by number from 1.
		texts, rest, ok := bytes.Cut(table[size:], []byte{0, 0})
		if !ok {
			break
		}
		if kind == chassis && size > assetTagField {
			number := int(table[assetTagField])
			all := bytes.Split(texts, []byte{0})
			if number >= 1 && number <= len(all) {
				return string(all[number-1])
			}
		}
		table = rest
	}
	return ""
}
