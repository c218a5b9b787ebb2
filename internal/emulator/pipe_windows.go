package emulator

import "errors"

func makePipe(string) error { return errors.New("a Windows directory cannot hold a pipe") }
