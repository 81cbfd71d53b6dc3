#include "broker/rocketmq/records.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define MAGIC_V1 0xDAA320A7U
#define MAGIC_V2 0xDAA320ABU /* the topic's length takes two bytes */

enum { BORN_HOST_V6 = 0x10, STORE_HOST_V6 = 0x20, INNER_BATCH = 0xC0, HOST_V4_BYTES = 8, HOST_V6_BYTES = 20 };

void rmq_decoder_clear(struct rmq_decoder *decoder)
{
    free(decoder->properties.items);
    rmq_inflater_free(decoder->inflater);
    *decoder = (struct rmq_decoder){0};
}

/* Takes an item that starts with its own size. */
static struct span take_item(struct span *rest)
{
    struct rmq_cursor in = {*rest};
    size_t size = rmq_take_number(&in, 4);
    in = (struct rmq_cursor){*rest};
    struct span item = rmq_take(&in, size < 4 ? SIZE_MAX : size);
    *rest = in.rest;
    return item;
}

static char *put_hex(char *out, struct span bytes)
{
    for (size_t i = 0; i < bytes.size; i++) {
        *out++ = "0123456789ABCDEF"[(unsigned char)bytes.data[i] >> 4U];
        *out++ = "0123456789ABCDEF"[(unsigned char)bytes.data[i] & 0xFU];
    }
    return out;
}

static void decode_properties(struct rmq_records *records, struct span text)
{
    struct message *message = &records->message;
    rmq_properties_decode(text, &records->decoder->properties, message, &records->notes);
    if (!message->id.size) {
        char *id = records->decoder->offset_id;
        char *end = put_hex(put_hex(id, records->store_host), records->log_position);
        message->id = (struct span){id, (size_t)(end - id)};
    }
    /* A delayed message is stored in its queue when it is due, unless the broker's timer runs late. */
    int64_t due_unix_ms = 0;
    message->stored_unix_ms = records->store_unix_ms;
    if (records->notes.due_unix_ms.size && span_to_int(records->notes.due_unix_ms, &due_unix_ms) &&
        due_unix_ms > message->born_unix_ms && due_unix_ms < message->stored_unix_ms)
        message->stored_unix_ms = due_unix_ms;
}

static void give_up(struct rmq_records *records, struct span raw, const char *why)
{
    records->message.body = raw;
    records->message.undecodable = why;
    records->sys_flag = 0;
}

/* The messages of one record have the same offset id, so their queue offset is appended to it. */
static void append_offset_to_id(struct rmq_records *records)
{
    struct message *message = &records->message;
    char *id = records->decoder->offset_id;
    if (message->id.data != id)
        return;
    message->batch_id = message->id;
    message->id.size +=
        (size_t)snprintf(id + message->id.size, sizeof records->decoder->offset_id - message->id.size,
                         "@%" PRId64, message->offset);
}

static void next_in_batch(struct rmq_records *records)
{
    struct span whole = records->batch;
    struct rmq_cursor in = {take_item(&records->batch)};
    rmq_take(&in, 4 + 4 + 4 + 4); /* size, magic, CRC, flag */
    records->message.body = rmq_take_sized(&in, 4);
    decode_properties(records, rmq_take_sized(&in, 2));
    append_offset_to_id(records);
    /* The rest of the batch goes with it, as the offsets of what follows are unknown. */
    if (in.ran_short) {
        give_up(records, whole, "the stored batch is malformed");
        records->batch.size = 0;
    }
}

static void open_batch(struct rmq_records *records)
{
    rmq_records_inflate(records);
    if (records->message.undecodable)
        return;
    records->batch = records->message.body;
    next_in_batch(records);
}

/* The body's CRC is not checked, as the Java consumer does not: the broker does so when it recovers its log.
 */
static bool decode_record(struct rmq_records *records, struct span record)
{
    struct message *message = &records->message;
    struct rmq_cursor in = {record};
    rmq_take(&in, 4);
    uint64_t magic = rmq_take_number(&in, 4);
    rmq_take(&in, 4 + 4 + 4); /* CRC, queue id, flag */
    message->offset = (int64_t)rmq_take_number(&in, 8);
    if (in.ran_short || (magic != MAGIC_V1 && magic != MAGIC_V2) || message->offset < 0 ||
        message->offset > INT64_MAX / 2)
        return false;

    records->log_position = rmq_take(&in, 8);
    records->sys_flag = (uint32_t)rmq_take_number(&in, 4);
    message->born_unix_ms = (int64_t)rmq_take_number(&in, 8);
    rmq_take(&in, records->sys_flag & BORN_HOST_V6 ? HOST_V6_BYTES : HOST_V4_BYTES);
    records->store_unix_ms = (int64_t)rmq_take_number(&in, 8);
    records->store_host = rmq_take(&in, records->sys_flag & STORE_HOST_V6 ? HOST_V6_BYTES : HOST_V4_BYTES);
    rmq_take(&in, 4 + 8); /* reconsume count, transaction position */
    message->body = rmq_take_sized(&in, 4);
    message->undecodable = NULL;
    if (magic == MAGIC_V1)
        rmq_take_sized(&in, 1);
    else
        rmq_take_sized(&in, 2);
    decode_properties(records, rmq_take_sized(&in, 2));

    if (in.ran_short)
        give_up(records, record, "the stored record is malformed");
    else if ((records->sys_flag & INNER_BATCH) == INNER_BATCH)
        open_batch(records);
    return true;
}

bool rmq_records_next(struct rmq_records *records)
{
    if (records->batch.size) {
        records->message.offset++;
        next_in_batch(records);
        return true;
    }
    if (!records->rest.size || records->broken)
        return false;
    records->broken = !decode_record(records, take_item(&records->rest));
    return !records->broken;
}

void rmq_records_inflate(struct rmq_records *records)
{
    if (!(records->sys_flag & RMQ_COMPRESSED))
        return;
    struct rmq_decoder *decoder = records->decoder;
    if (!decoder->inflater)
        decoder->inflater = rmq_inflater_new();
    records->message.undecodable = rmq_inflate(decoder->inflater, records->sys_flag, &records->message.body);
    records->sys_flag = 0;
}

void rmq_records_end(struct rmq_records *records)
{
    if (records->decoder->inflater)
        rmq_inflater_trim(records->decoder->inflater);
}
