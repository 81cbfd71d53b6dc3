// Orders prints each order event, and rejects the ones that are not JSON.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"mqsidecar"
)

func handle(_ context.Context, m *mqsidecar.Message) error {
	var event struct{ Status string }
	if err := json.Unmarshal(m.Body, &event); err != nil {
		return mqsidecar.Reject(err)
	}
	_, err := fmt.Printf("%s: %s\n", m.Key, event.Status)
	return err
}

func main() {
	options := mqsidecar.Options{Subscription: "orders", Concurrency: 8}
	if err := mqsidecar.Run(context.Background(), options, handle); err != nil {
		log.Fatal(err)
	}
}
