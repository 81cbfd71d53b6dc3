#include "apps/wire.h"

#include "base/memory.h"
#include "base/text.h"

#include <arpa/inet.h>

#define NUMBER(field) ((char)((field) << 3))
#define BYTES(field) ((char)((field) << 3 | 2))

size_t wire_length(const char *bytes)
{
    uint32_t length = 0;
    memcpy(&length, bytes, sizeof length);
    return ntohl(length);
}

static char *put_length(char *out, size_t length)
{
    uint32_t bytes = htonl((uint32_t)length);
    return mempcpy(out, &bytes, sizeof bytes);
}

static inline size_t varint_size(uint64_t value)
{
    return (size_t)(63 - __builtin_clzll(value | 1)) / 7 + 1;
}

static inline char *put_varint(char *out, char tag, uint64_t value)
{
    *out++ = tag;
    for (; value >= 0x80; value >>= 7)
        *out++ = (char)(value | 0x80);
    *out++ = (char)value;
    return out;
}

/* As in proto3, a field that is 0 or empty is left out. */
static inline size_t number_size(uint64_t value)
{
    return value ? 1 + varint_size(value) : 0;
}

static inline char *put_number(char *out, char tag, uint64_t value)
{
    return value ? put_varint(out, tag, value) : out;
}

static inline size_t bytes_size(size_t size)
{
    return number_size(size) + size;
}

static inline char *put_bytes(char *out, char tag, struct span bytes)
{
    return bytes.size ? mempcpy(put_varint(out, tag, bytes.size), bytes.data, bytes.size) : out;
}

/* A producer's bytes, in a field that apps decode as UTF-8: what is not valid becomes question marks. */
static inline char *put_string(char *out, char tag, struct span text)
{
    char *end = put_bytes(out, tag, text);
    if (!text_is_utf8(text))
        text_repair(end - text.size, text.size);
    return end;
}

static inline size_t property_size(const struct property *property)
{
    return bytes_size(property->name.size) + bytes_size(property->value.size);
}

static inline bool key_is_record_key(const struct payload *payload)
{
    struct span key = payload->whole_key;
    return key.size && (key.data == payload->message.key.data || span_equal(key, payload->message.key));
}

static size_t message_size(const struct payload *payload, const struct wire_sizes *sizes)
{
    const struct message *message = &payload->message;
    size_t size = bytes_size(message->id.size) + bytes_size(sizes->topic) + bytes_size(sizes->queue) +
                  number_size((uint64_t)message->offset) + bytes_size(payload->whole_key.size) +
                  bytes_size(message->tag.size) + bytes_size(message->body.size) +
                  number_size(message->tombstone) + number_size((uint64_t)message->born_unix_ms) +
                  number_size((uint64_t)message->stored_unix_ms) +
                  (key_is_record_key(payload) ? number_size(true) : bytes_size(message->key.size));
    for (size_t i = 0; i < message->property_count; i++) {
        size_t inner = property_size(&message->properties[i]);
        size += 1 + varint_size(inner) + inner;
    }
    return size;
}

char *wire_delivery_head(char *out, const struct handover *handover, struct wire_sizes *sizes)
{
    size_t size = number_size(handover->token) + number_size(handover->attempt) +
                  number_size((uint64_t)handover->deadline_unix_ms) + number_size(handover->replay) +
                  number_size((uint64_t)handover->lease_epoch);
    sizes->topic = strlen(handover->place.topic);
    sizes->queue = strlen(handover->place.queue);
    for (size_t i = 0; i < handover->count; i++) {
        sizes->messages[i] = (uint32_t)message_size(handover->payloads[i], sizes);
        size += bytes_size(sizes->messages[i]);
    }
    out = put_length(out, bytes_size(size));
    out = put_varint(out, BYTES(2), size);
    out = put_number(out, NUMBER(1), handover->token);
    out = put_number(out, NUMBER(3), handover->attempt);
    out = put_number(out, NUMBER(4), (uint64_t)handover->deadline_unix_ms);
    out = put_number(out, NUMBER(5), handover->replay);
    return put_number(out, NUMBER(6), (uint64_t)handover->lease_epoch);
}

char *wire_message_head(char *out, const struct handover *handover, const struct wire_sizes *sizes, size_t i)
{
    const struct payload *payload = handover->payloads[i];
    const struct message *message = &payload->message;
    out = put_varint(out, BYTES(2), sizes->messages[i]);
    out = put_string(out, BYTES(1), message->id);
    out = put_bytes(out, BYTES(2), (struct span){handover->place.topic, sizes->topic});
    out = put_bytes(out, BYTES(3), (struct span){handover->place.queue, sizes->queue});
    out = put_number(out, NUMBER(4), (uint64_t)message->offset);
    out = put_bytes(out, BYTES(5), payload->whole_key);
    out = put_string(out, BYTES(6), message->tag);
    for (size_t p = 0; p < message->property_count; p++) {
        out = put_varint(out, BYTES(7), property_size(&message->properties[p]));
        out = put_string(out, BYTES(1), message->properties[p].name);
        out = put_bytes(out, BYTES(2), message->properties[p].value);
    }
    out = put_number(out, NUMBER(9), message->tombstone);
    out = put_number(out, NUMBER(10), (uint64_t)message->born_unix_ms);
    out = put_number(out, NUMBER(11), (uint64_t)message->stored_unix_ms);
    out = key_is_record_key(payload) ? put_number(out, NUMBER(13), true)
                                     : put_bytes(out, BYTES(12), message->key);
    return put_number(out, BYTES(8), message->body.size);
}

char *wire_pack(const Mqsidecar__V1__SidecarFrame *frame, size_t *size)
{
    size_t length = mqsidecar__v1__sidecar_frame__get_packed_size(frame);
    char *bytes = xmalloc(WIRE_LENGTH_BYTES + length);
    mqsidecar__v1__sidecar_frame__pack(frame, (uint8_t *)put_length(bytes, length));
    *size = WIRE_LENGTH_BYTES + length;
    return bytes;
}

bool wire_read_ack(struct span frame, uint64_t *token)
{
    enum { HEAD = 3, MAX_VARINT = 10 };
    if (frame.size <= HEAD || frame.size > HEAD + MAX_VARINT || frame.data[0] != BYTES(2) ||
        (size_t)frame.data[1] != frame.size - 2 || frame.data[2] != NUMBER(1))
        return false;
    *token = 0;
    for (size_t i = HEAD; i < frame.size; i++) {
        unsigned char byte = (unsigned char)frame.data[i];
        if ((byte < 0x80) != (i + 1 == frame.size))
            return false;
        *token |= (uint64_t)(byte & 0x7F) << (7 * (i - HEAD));
    }
    return true;
}
