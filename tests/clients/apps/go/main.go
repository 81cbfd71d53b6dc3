// The conformance app for Go. ../app.py says what it does.
package main

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"mqsidecar"
)

var digit = map[bool]int{true: 1}

func exists(number int) bool {
	_, err := os.Stat(strconv.Itoa(number))
	return err == nil
}

func printKeys(m *mqsidecar.Message) {
	last, _ := m.Property("colour")
	line := fmt.Sprintf("keys %x %x %x", m.Key, m.RecordKey, last)
	for _, p := range m.Properties {
		if p.Name == "colour" {
			line += fmt.Sprintf(" %x", p.Value)
		}
	}
	fmt.Println(line)
}

func runChild(ctx context.Context) error {
	child := exec.CommandContext(ctx, "sleep", "100")
	child.Cancel = func() error { return child.Process.Signal(syscall.SIGTERM) }
	if err := child.Start(); err != nil {
		return err
	}
	fmt.Println("spawned")
	err := child.Wait()
	fmt.Println("signal", int(child.ProcessState.Sys().(syscall.WaitStatus).Signal()))
	return err
}

func runExclusively(m *mqsidecar.Message, gate int, extends bool) {
	marker := fmt.Sprint(gate, ".running")
	if os.Mkdir(marker, 0o700) != nil {
		fmt.Println("overlap", m.ID)
	}
	defer os.Remove(marker)
	for !exists(gate) {
		if extends {
			m.Delivery.Extend()
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func handle(ctx context.Context, m *mqsidecar.Message) error {
	if string(m.Body) == "quiet" {
		return nil
	}
	var verb string
	var number int
	_, _ = fmt.Sscan(string(m.Body), &verb, &number)
	d := m.Delivery
	fmt.Println("start", m.ID, d.Attempt, digit[d.Replay])
	switch {
	case verb == "describe":
		colour, _ := m.Property("colour")
		fmt.Printf("fields %s %s %s %d %x %s %d %d %d %d %x %d\n", m.ID, m.Topic, m.Queue, m.Offset, m.Key,
			m.Tag, digit[m.Tombstone], m.Born.UnixMilli(), m.Stored.UnixMilli(), d.LeaseEpoch, colour,
			crc32.ChecksumIEEE(m.Body))
	case verb == "keys":
		printKeys(m)
	case verb == "child":
		return runChild(ctx)
	case verb == "exclusive" || verb == "extending":
		runExclusively(m, number, verb == "extending")
	case verb == "fail" && d.Attempt <= number:
		return errors.New("it broke")
	case verb == "crash":
		panic("it broke")
	case verb == "delay" && d.Attempt == 1:
		return mqsidecar.RetryAfter(time.Duration(number)*time.Millisecond, errors.New("later"))
	case verb == "reject":
		return fmt.Errorf("%w", mqsidecar.Reject(errors.New("no such status")))
	case verb == "garbage":
		return mqsidecar.Reject(errors.New("a\xff" + strings.Repeat("订", 100000)))
	case verb == "unavailable" && !exists(number):
		return mqsidecar.Unavailable(errors.New("the database is down"))
	case verb == "hang" || verb == "late":
		<-ctx.Done()
		fmt.Println("cancelled", m.ID)
		if verb == "hang" {
			return ctx.Err()
		}
	}
	for verb == "gate" && !exists(number) {
		time.Sleep(10 * time.Millisecond)
	}
	for ; verb == "extend" && number > 0; number -= 100 {
		d.Extend()
		time.Sleep(100 * time.Millisecond)
	}
	return nil
}

func handleBatch(ctx context.Context, d *mqsidecar.Delivery) error {
	fmt.Println("batch", len(d.Messages))
	for i, m := range d.Messages {
		if err := handle(ctx, m); err != nil && os.Args[5] == "batch" {
			return mqsidecar.FailedAt(i, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func argument(index int) int {
	number, _ := strconv.Atoi(os.Args[index])
	return number
}

func main() {
	options := mqsidecar.Options{
		Subscription: os.Args[1],
		Concurrency:  argument(2),
		SpareWorkers: argument(3),
		DrainTimeout: time.Duration(argument(4)) * time.Millisecond,
	}
	if options.SpareWorkers == 0 {
		options.SpareWorkers = mqsidecar.NoSpares
	}
	var err error
	if os.Args[5] == "each" {
		err = mqsidecar.Run(context.Background(), options, handle)
	} else {
		err = mqsidecar.RunBatch(context.Background(), options, handleBatch)
	}
	if err != nil {
		log.Fatal(err)
	}
}
