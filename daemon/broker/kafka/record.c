#include "broker/kafka/record.h"

#include "base/memory.h"

#include <inttypes.h>
#include <stdlib.h>

#define TAG_HEADER SPAN("tag")

enum { MAX_DIGITS = 20 };

void kafka_decoder_init(struct kafka_decoder *decoder, const char *topic, int32_t partition)
{
    char *id = xprintf("%s-%d@%*s", topic, partition, MAX_DIGITS, "");
    *decoder = (struct kafka_decoder){.id = id, .id_prefix_bytes = strlen(id) - MAX_DIGITS};
}

void kafka_decoder_clear(struct kafka_decoder *decoder)
{
    free(decoder->id);
    free(decoder->properties);
}

char *kafka_id_at(struct place place, int64_t offset)
{
    return xprintf("%s-%s@%" PRId64, place.topic, place.queue, offset);
}

/* snprintf() would cost as much as the rest of decoding. */
static struct span id_of(struct kafka_decoder *decoder, uint64_t offset)
{
    char digits[MAX_DIGITS];
    size_t at = sizeof digits;
    do {
        digits[--at] = (char)('0' + offset % 10);
        offset /= 10;
    } while (offset);
    memcpy(decoder->id + decoder->id_prefix_bytes, digits + at, sizeof digits - at);
    return (struct span){decoder->id, decoder->id_prefix_bytes + sizeof digits - at};
}

/* Spring's header mapper writes an enum, or a string under encodeStrings, as JSON. A tag in the settings has
 * no quotes. */
static struct span strip_quotes(struct span tag)
{
    bool is_quoted = tag.size >= 2 && tag.data[0] == '"' &&
                     memchr(tag.data + 1, '"', tag.size - 1) == tag.data + tag.size - 1;
    return is_quoted ? (struct span){tag.data + 1, tag.size - 2} : tag;
}

static void decode_headers(struct kafka_decoder *decoder, const rd_kafka_headers_t *headers,
                           struct message *message)
{
    size_t count = rd_kafka_header_cnt(headers);
    if (count > decoder->property_room) {
        decoder->properties = xrealloc(decoder->properties, count * sizeof *decoder->properties);
        decoder->property_room = count;
    }
    for (size_t i = 0; i < count; i++) {
        const char *name = NULL;
        const void *value = NULL;
        size_t size = 0;
        (void)rd_kafka_header_get_all(headers, i, &name, &value, &size);
        decoder->properties[i] = (struct property){span_of(name), {value ? value : "", size}};
    }
    message->properties = decoder->properties;
    message->property_count = count;
    message->tag = strip_quotes(message_property(message, TAG_HEADER));
}

void kafka_record_decode(struct kafka_decoder *decoder, const rd_kafka_message_t *record,
                         struct message *message)
{
    int64_t time_ms = rd_kafka_message_timestamp(record, NULL);
    *message = (struct message){
        .id = id_of(decoder, (uint64_t)record->offset),
        .key = {record->key, record->key_len},
        .body = {record->payload, record->len},
        .offset = record->offset,
        .born_unix_ms = time_ms > 0 ? time_ms : 0,
        .stored_unix_ms = time_ms > 0 ? time_ms : 0,
        .tombstone = record->payload == NULL,
    };
    rd_kafka_headers_t *headers = NULL;
    rd_kafka_resp_err_t code = rd_kafka_message_headers(record, &headers);
    if (!code)
        decode_headers(decoder, headers, message);
    else if (code != RD_KAFKA_RESP_ERR__NOENT)
        message->undecodable = "its headers are malformed";
    if (record->len > MESSAGE_MAX_BODY_BYTES)
        message->undecodable = "its body is larger than 16 MiB";
}

static void add_header(rd_kafka_headers_t *headers, struct span name, struct span value)
{
    (void)rd_kafka_header_add(headers, name.data ? name.data : "", (ssize_t)name.size,
                              value.data ? value.data : "", (ssize_t)value.size);
}

rd_kafka_headers_t *kafka_record_headers(const struct message *message)
{
    rd_kafka_headers_t *headers = rd_kafka_headers_new(message->property_count + 1);
    for (size_t i = 0; i < message->property_count; i++)
        add_header(headers, message->properties[i].name, message->properties[i].value);
    if (message->tag.size && !message_property(message, TAG_HEADER).data)
        add_header(headers, TAG_HEADER, message->tag);
    return headers;
}

size_t kafka_queue_for_key(struct span key, size_t count)
{
    return (size_t)rd_kafka_msg_partitioner_murmur2(NULL, key.data, key.size, (int32_t)count, NULL, NULL);
}
