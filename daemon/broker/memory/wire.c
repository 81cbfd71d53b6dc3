#include "broker/memory/wire.h"

#include "base/memory.h"

#include <event2/buffer.h>
#include <stdlib.h>

enum { WIRE_VERSION = 1, MAX_NAME_BYTES = 1024 };

static void put_int(struct evbuffer *out, int64_t value)
{
    evbuffer_add(out, &value, sizeof value);
}

/* A size of -1 stands for NULL. A NUL follows, so that names can be used where they lie. */
static void put_span(struct evbuffer *out, struct span bytes)
{
    put_int(out, bytes.data ? (int64_t)bytes.size : -1);
    if (bytes.data) {
        evbuffer_add(out, bytes.data, bytes.size);
        evbuffer_add(out, "", 1);
    }
}

static void put_message(struct evbuffer *out, const struct message *message)
{
    put_span(out, message->id);
    put_span(out, message->key);
    put_span(out, message->tag);
    put_span(out, message->body);
    put_int(out, message->offset);
    put_int(out, message->born_unix_ms);
    put_int(out, message->stored_unix_ms);
    put_int(out, message->tombstone);
    put_int(out, (int64_t)message->property_count);
    for (size_t i = 0; i < message->property_count; i++) {
        put_span(out, message->properties[i].name);
        put_span(out, message->properties[i].value);
    }
}

void memory_wire_put(struct evbuffer *out, const struct memory_call *call, uint64_t number)
{
    struct evbuffer *frame = evbuffer_new();
    put_int(frame, WIRE_VERSION);
    put_int(frame, (int64_t)number);
    put_int(frame, call->verb);
    put_span(frame, span_of(call->place.topic));
    put_span(frame, span_of(call->place.queue));
    put_span(frame, span_of(call->group));
    put_int(frame, call->offset);
    put_int(frame, call->position);
    put_int(frame, (int64_t)call->max_count);
    put_int(frame, (int64_t)call->max_bytes);
    put_int(frame, call->waits);
    put_int(frame, call->status);
    put_span(frame, span_of(call->error));
    put_int(frame, call->first_offset);
    put_int(frame, call->end_offset);
    put_int(frame, (int64_t)call->queue_count);
    put_int(frame, (int64_t)call->member_count);
    for (size_t i = 0; i < call->member_count; i++)
        put_span(frame, span_of(call->members[i]));
    put_int(frame, (int64_t)call->record_count);
    for (size_t i = 0; i < call->record_count; i++)
        put_message(frame, &call->records[i]->message);
    if (call->verb == MEMORY_LIST_GROUP_TOPICS) {
        put_int(frame, (int64_t)call->topics.count);
        for (size_t i = 0; i < call->topics.count; i++)
            put_span(frame, span_of(call->topics.words[i]));
    }
    put_int(out, (int64_t)evbuffer_get_length(frame));
    evbuffer_add_buffer(out, frame);
    evbuffer_free(frame);
}

/* Once broken, it gives zeroes and empty spans. */
struct reader {
    struct span rest;
    bool broken;
};

static const char *take_bytes(struct reader *reader, size_t size)
{
    reader->broken |= size > reader->rest.size;
    if (reader->broken)
        return NULL;
    reader->rest = (struct span){reader->rest.data + size, reader->rest.size - size};
    return reader->rest.data - size;
}

static int64_t take_int(struct reader *reader)
{
    int64_t value = 0;
    const char *bytes = take_bytes(reader, sizeof value);
    if (bytes)
        memcpy(&value, bytes, sizeof value);
    return value;
}

static size_t take_at_most(struct reader *reader, size_t most)
{
    uint64_t value = (uint64_t)take_int(reader);
    reader->broken |= value > most;
    return reader->broken ? 0 : value;
}

static size_t take_count(struct reader *reader)
{
    return take_at_most(reader, reader->rest.size / sizeof(int64_t));
}

static struct span take_span(struct reader *reader)
{
    int64_t size = take_int(reader);
    const char *bytes = size < 0 ? NULL : take_bytes(reader, (size_t)size + 1);
    reader->broken |= bytes && bytes[size] != '\0';
    return bytes && !reader->broken ? (struct span){bytes, (size_t)size} : (struct span){0};
}

static const char *take_name(struct reader *reader)
{
    struct span name = take_span(reader);
    reader->broken |= name.size > MAX_NAME_BYTES;
    return name.data ? name.data : "";
}

static struct memory_record *take_record(struct reader *reader)
{
    struct message message = {0};
    message.id = take_span(reader);
    message.key = take_span(reader);
    message.tag = take_span(reader);
    message.body = take_span(reader);
    message.offset = take_int(reader);
    message.born_unix_ms = take_int(reader);
    message.stored_unix_ms = take_int(reader);
    message.tombstone = take_int(reader);
    message.property_count = take_count(reader);
    struct property *properties = xcalloc(message.property_count, sizeof *properties);
    for (size_t i = 0; i < message.property_count; i++) {
        properties[i].name = take_span(reader);
        properties[i].value = take_span(reader);
    }
    message.properties = properties;
    struct memory_record *record = memory_record_new(&message);
    free(properties);
    return record;
}

static struct memory_call *take_call(struct reader *reader)
{
    /* The verbs of members stay inside the daemon. */
    enum memory_verb verb = (enum memory_verb)take_at_most(reader, MEMORY_LIST_GROUP_TOPICS);
    const char *topic = take_name(reader);
    const char *queue = take_name(reader);
    struct memory_call *call = memory_call_new(verb, (struct place){topic, queue}, take_name(reader), NULL);
    call->offset = take_int(reader);
    call->position = (enum position_kind)take_at_most(reader, POSITION_OFFSET);
    call->max_count = (size_t)take_int(reader);
    call->max_bytes = (size_t)take_int(reader);
    call->waits = take_int(reader);
    call->status = (enum broker_status)take_at_most(reader, BROKER_ILLEGAL);
    const char *error = take_name(reader);
    call->error = call->status == BROKER_OK ? NULL : xstrdup(error);
    call->first_offset = take_int(reader);
    call->end_offset = take_int(reader);
    call->queue_count = take_at_most(reader, MEMORY_MAX_QUEUES);
    for (size_t left = take_count(reader); left && !reader->broken; left--)
        ARRAY_PUSH(call->members, call->member_count) = xstrdup(take_name(reader));
    for (size_t left = take_count(reader); left && !reader->broken; left--)
        ARRAY_PUSH(call->records, call->record_count) = take_record(reader);
    if (verb == MEMORY_LIST_GROUP_TOPICS)
        for (size_t left = take_count(reader); left && !reader->broken; left--)
            word_list_add(&call->topics, span_of(take_name(reader)));
    return call;
}

struct memory_call *memory_wire_take(struct evbuffer *in, uint64_t *number, bool *broken)
{
    uint64_t size = 0;
    if (evbuffer_copyout(in, &size, sizeof size) != (ev_ssize_t)sizeof size)
        return NULL;
    *broken = size > MEMORY_MAX_FRAME_BYTES;
    if (*broken || evbuffer_get_length(in) < sizeof size + size)
        return NULL;
    const char *frame = (const char *)evbuffer_pullup(in, (ev_ssize_t)(sizeof size + size));
    struct reader reader = {{frame + sizeof size, size}};
    bool known = take_int(&reader) == WIRE_VERSION;
    *number = (uint64_t)take_int(&reader);
    struct memory_call *call = take_call(&reader);
    evbuffer_drain(in, sizeof size + size);
    *broken = reader.broken || !known;
    if (!*broken)
        return call;
    memory_call_free(call);
    return NULL;
}
