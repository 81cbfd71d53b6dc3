// An empty handler on the Go library. See ../build.sh.
package main

import (
	"context"
	"log"
	"os"
	"strconv"

	"mqsidecar"
)

func main() {
	concurrency, _ := strconv.Atoi(os.Args[2])
	options := mqsidecar.Options{Subscription: os.Args[1], Concurrency: concurrency}
	handle := func(context.Context, *mqsidecar.Message) error { return nil }
	if err := mqsidecar.Run(context.Background(), options, handle); err != nil {
		log.Fatal(err)
	}
}
