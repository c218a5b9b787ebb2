package arc

import (
	"path/filepath"
	"strings"
	"unsafe"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/registry"

	"github.com/arclogin/arclogin/internal/processenv"
)

const agentFolder = "AzureConnectedMachineAgent"

func localHost(getenv func(string) string) Host {
	folder := func(variable string, id *windows.KNOWNFOLDERID) string {
		dir := processenv.WithoutOverrides(getenv)(variable)
		if !filepath.IsAbs(dir) {
			dir, _ = windows.KnownFolderPath(id, 0) // empty on failure
		}
		if dir == "" {
			dir = `C:\` + variable // never a relative path: it would trust the working directory
		}
		return filepath.Join(dir, agentFolder)
	}
	state := folder("ProgramData", windows.FOLDERID_ProgramData)
	return Host{
		Binary: filepath.Join(folder("ProgramFiles", windows.FOLDERID_ProgramFiles), "himds.exe"),
		Config: filepath.Join(state, "Config", "agentconfig.json"),
		KeyDir: filepath.Join(state, "Tokens"),
		places: []place{
			environment("the environment", getenv),
			// A service that started before the agent was installed has not inherited these.
			environment("the machine environment in the registry", machineVariable),
		},
		assetTag: firmwareAssetTag,
	}
}

func samePath(a, b string) bool {
	return strings.EqualFold(filepath.FromSlash(a), filepath.FromSlash(b))
}

func machineVariable(name string) string {
	const path = `SYSTEM\CurrentControlSet\Control\Session Manager\Environment`
	key, err := registry.OpenKey(registry.LOCAL_MACHINE, path, registry.QUERY_VALUE)
	if err != nil {
		return ""
	}
	defer key.Close()
	value, kind, err := key.GetStringValue(name)
	if err != nil {
		return ""
	}
	if kind == registry.EXPAND_SZ {
		if expanded, err := registry.ExpandString(value); err == nil {
			return expanded
		}
	}
	return value
}

func firmwareAssetTag() string {
	const (
		rawSMBIOS  = 'R'<<24 | 'S'<<16 | 'M'<<8 | 'B'
		headerSize = 8 // version and length, which Windows puts before the table
	)
	getTable := windows.NewLazySystemDLL("kernel32.dll").NewProc("GetSystemFirmwareTable")
	if getTable.Find() != nil {
		return ""
	}
	size, _, _ := getTable.Call(rawSMBIOS, 0, 0, 0)
	if size <= headerSize {
		return ""
	}
	table := make([]byte, size)
	written, _, _ := getTable.Call(rawSMBIOS, 0, uintptr(unsafe.Pointer(&table[0])), size)
	if written <= headerSize || written > size {
		return ""
	}
	return chassisAssetTag(table[headerSize:written])
}
