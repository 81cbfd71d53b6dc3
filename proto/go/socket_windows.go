package mqsidecar

import (
	"errors"
	"os"
)

// There is no sidecar for Windows. This lets a service be built and unit-tested there.
type socket struct{ *os.File }

func (s *socket) shutDown() {}

func dial(string) (*socket, error) { return nil, errors.New("it does not run on Windows") }
