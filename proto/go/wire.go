package mqsidecar

// Frames, as bytes. The field numbers are those of sidecar.proto.

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	frameSubscribe = iota + 1
	frameAck
	frameRetry
	frameReject
	frameExtend
	frameDrain
	frameCapacity
	frameRunning
)

const (
	frameSubscribed = iota + 1
	frameDelivery
	frameCancel
	frameDrained
	frameError
)

const (
	causeFailed = iota
	causeNotStarted
	causeUnavailable
)

const (
	prefixBytes        = 4
	maxReasonBytes     = 4096
	maxNameBytes       = 256
	maxRunningKeyBytes = 32 * 1024
	runningRevision    = 2 // the first protocol revision that accepts Running
)

// fields is a message being written.
type fields []byte

func (f fields) number(field protowire.Number, value uint64) fields {
	return protowire.AppendVarint(protowire.AppendTag(f, field, protowire.VarintType), value)
}

// text writes the whole characters that fit in a reason, with "?" for what is not UTF-8.
func (f fields) text(field protowire.Number, value string) fields {
	value = strings.ToValidUTF8(value, "?")
	if len(value) > maxReasonBytes {
		value = strings.ToValidUTF8(value[:maxReasonBytes], "")
	}
	return f.bytes(field, []byte(value))
}

func (f fields) bytes(field protowire.Number, value []byte) fields {
	return protowire.AppendBytes(protowire.AppendTag(f, field, protowire.BytesType), value)
}

func appendFrame(out []byte, kind protowire.Number, body fields) []byte {
	start := len(out)
	out = protowire.AppendTag(append(out, 0, 0, 0, 0), kind, protowire.BytesType)
	out = protowire.AppendBytes(out, body)
	binary.BigEndian.PutUint32(out[start:], uint32(len(out)-start-prefixBytes))
	return out
}

// appendNumberFrame writes an Ack, an Extend or a Capacity.
func appendNumberFrame(out []byte, kind protowire.Number, value uint64) []byte {
	return appendFrame(out, kind, make(fields, 0, 16).number(1, value))
}

func appendSubscribe(out []byte, o *Options, concurrency int) []byte {
	body := fields{}.text(1, o.Subscription).number(2, uint64(concurrency)).text(3, o.AppName)
	enabled := protowire.EncodeBool(true)
	return appendFrame(out, frameSubscribe, body.number(4, enabled).number(5, enabled))
}

// appendRunning writes one Running for each message of d.
func appendRunning(out []byte, d *Delivery, known *names) []byte {
	for _, m := range decodeDelivery(scanner{data: d.encoded, malformed: new(false)}, known).Messages {
		body := fields{}.number(1, d.token).text(2, m.Topic).text(3, m.Queue).number(4, uint64(m.Offset))
		body = body.bytes(5, []byte(m.ID)).bytes(6, m.Key[:min(len(m.Key), maxRunningKeyBytes)])
		out = appendFrame(out, frameRunning, body)
	}
	return out
}

func appendAnswer(out []byte, token uint64, err error, position int) []byte {
	if err == nil {
		return appendNumberFrame(out, frameAck, token)
	}
	// Sprint survives an Error method that panics, as that of a nil pointer may.
	body := fields{}.number(1, token).text(2, fmt.Sprint(err))
	if errors.As(err, new(rejected)) {
		return appendFrame(out, frameReject, body.number(3, uint64(position)))
	}
	if after, ok := errors.AsType[delayed](err); ok && after.delay > 0 {
		body = body.number(3, uint64(min(after.delay.Milliseconds(), math.MaxUint32)))
	}
	cause := causeFailed
	if err == errNotStarted {
		cause = causeNotStarted
	} else if errors.As(err, new(unavailable)) {
		cause = causeUnavailable
	}
	return appendFrame(out, frameRetry, body.number(4, uint64(cause)).number(5, uint64(position)))
}

// scanner steps through the fields of a message. A fault ends the scan and is kept in *malformed.
// A step changes only numbers, which unlike pointers cost the garbage collector nothing.
type scanner struct {
	data       []byte
	malformed  *bool
	field      protowire.Number
	number     uint64
	start, end int // of the field's bytes; the next field is at end
}

func (s *scanner) next() bool {
	rest := s.data[s.end:]
	if len(rest) == 0 {
		return false
	}
	field, kind := protowire.DecodeTag(uint64(rest[0]))
	tagSize := 1
	if rest[0] >= 0x80 || field == 0 { // no field that is known today has a longer tag
		field, kind, tagSize = protowire.ConsumeTag(rest)
	}
	var bytes []byte
	size := tagSize
	s.field, s.number = field, 0
	switch {
	case tagSize < 0:
	case kind == protowire.VarintType:
		s.number, size = protowire.ConsumeVarint(rest[tagSize:])
	case kind == protowire.BytesType:
		bytes, size = protowire.ConsumeBytes(rest[tagSize:])
	default:
		size = protowire.ConsumeFieldValue(field, kind, rest[tagSize:])
	}
	if size < 0 {
		*s.malformed = true
		return false
	}
	s.end += tagSize + size
	s.start = s.end - len(bytes)
	return true
}

// bytes has no spare capacity, so that a handler's append cannot run into the next field.
func (s *scanner) bytes() []byte { return s.data[s.start:s.end:s.end] }

// inner scans the message that the current field holds.
func (s *scanner) inner() scanner { return scanner{data: s.bytes(), malformed: s.malformed} }

// limits is a Subscribed.
type limits struct{ ackDeadlineMs, maxExtensionMs, maxFrameBytes, revision int64 }

func decodeSubscribed(s scanner) (l limits) {
	for s.next() {
		switch s.field {
		case 1:
			l.ackDeadlineMs = int64(s.number)
		case 2:
			l.maxExtensionMs = int64(s.number)
		case 3:
			l.maxFrameBytes = int64(s.number)
		case 4:
			l.revision = int64(s.number)
		}
	}
	return l
}

func decodeCancel(s scanner) (token uint64) {
	for s.next() {
		if s.field == 1 {
			token = s.number
		}
	}
	return token
}

func decodeError(s scanner) (message string, retryable bool) {
	for s.next() {
		switch s.field {
		case 1:
			message = string(s.bytes())
		case 2:
			retryable = s.number != 0
		}
	}
	return message, retryable
}

// names keeps the strings that most messages share, so that each is seldom allocated. A name's
// place follows from its length and its end, which is where queues differ.
type names [1024]string

func (n *names) of(bytes []byte) string {
	if len(bytes) > maxNameBytes {
		return string(bytes)
	}
	place := len(bytes)
	for _, b := range bytes[len(bytes)-min(len(bytes), 4):] {
		place = 11*place + int(b)
	}
	name := &n[place%len(n)]
	if *name != string(bytes) {
		*name = string(bytes)
	}
	return *name
}

// single is a delivery with room for its first message, in one allocation.
type single struct {
	Delivery
	list       [1]*Message
	message    Message
	properties [2]Property
}

// decodeDelivery keeps s.data: keys, values and bodies point into it.
func decodeDelivery(s scanner, known *names) *Delivery {
	room := new(single)
	room.Messages, room.message.Properties = room.list[:0], room.properties[:0]
	d := &room.Delivery
	d.encoded = s.data
	for s.next() {
		switch s.field {
		case 1:
			d.token = s.number
		case 2:
			m := &room.message
			if len(d.Messages) > 0 {
				m = new(Message)
			}
			m.Delivery = d
			decodeMessage(s.inner(), m, known)
			d.Messages = append(d.Messages, m)
		case 3:
			d.Attempt = int(s.number)
		case 4:
			d.firstDeadlineMs = int64(s.number)
			d.deadlineMs.Store(d.firstDeadlineMs)
		case 5:
			d.Replay = s.number != 0
		case 6:
			d.LeaseEpoch = int64(s.number)
		}
	}
	return d
}

func decodeMessage(s scanner, m *Message, known *names) {
	keyIsRecordKey := false
	for s.next() {
		switch s.field {
		case 1:
			m.ID = string(s.bytes())
		case 2:
			m.Topic = known.of(s.bytes())
		case 3:
			m.Queue = known.of(s.bytes())
		case 4:
			m.Offset = int64(s.number)
		case 5:
			m.Key = s.bytes()
		case 6:
			m.Tag = known.of(s.bytes())
		case 7:
			m.Properties = append(m.Properties, decodeProperty(s.inner(), known))
		case 8:
			m.Body = s.bytes()
		case 9:
			m.Tombstone = s.number != 0
		case 10:
			m.Born = time.UnixMilli(int64(s.number))
		case 11:
			m.Stored = time.UnixMilli(int64(s.number))
		case 12:
			m.RecordKey = s.bytes()
		case 13:
			keyIsRecordKey = s.number != 0
		}
	}
	if keyIsRecordKey {
		m.RecordKey = m.Key
	}
}

func decodeProperty(s scanner, known *names) (p Property) {
	for s.next() {
		switch s.field {
		case 1:
			p.Name = known.of(s.bytes())
		case 2:
			p.Value = s.bytes()
		}
	}
	return p
}
