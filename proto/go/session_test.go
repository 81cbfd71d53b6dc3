package mqsidecar

import (
	"bytes"
	"context"
	"testing"
)

// `go test` runs the seeds, and `go test -fuzz Receive` looks for more.
func FuzzReceive(f *testing.F) {
	message := fields{}.text(1, "id").text(7, string(fields{}.text(1, "name").text(2, "value"))).text(8, "body")
	delivery := appendFrame(nil, frameDelivery, fields{}.number(1, 7).text(2, string(message)))
	f.Add(appendNumberFrame(delivery, frameCancel, 7))
	f.Add(delivery[:len(delivery)-1])
	f.Add(appendFrame(nil, frameSubscribed, fields{}.number(1, 3000).number(3, 1<<20)))
	f.Add(appendFrame(nil, frameError, fields{}.text(1, "restarting").number(2, 1)))

	f.Fuzz(func(t *testing.T, in []byte) {
		c := newClient(context.Background(), Options{Concurrency: 1, Logf: func(string, ...any) {}}, nil)
		c.open()
		rest, err := c.receive(in)
		if err == nil && !bytes.HasSuffix(in, rest) {
			t.Fatalf("it kept %q", rest)
		}
		for d := c.start(); d != nil; d = c.start() {
			c.finish(d, nil, 0)
		}
		if c.running != 0 || len(c.cancelled) != 0 || len(c.live) != 0 {
			t.Fatal("it counts", c.running, "running and", len(c.cancelled), "cancelled")
		}
	})
}
