#include "broker/memory/call.h"

#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct memory_record *memory_record_new(const struct message *message)
{
    size_t bytes = sizeof(struct memory_record) + message_copy_bytes(message);
    struct memory_record *record = xmalloc(bytes);
    record->holders = 1;
    record->bytes = bytes;
    message_copy(&record->message, message, record + 1);
    return record;
}

void memory_record_release(struct memory_record *record)
{
    if (--record->holders == 0)
        free(record);
}

struct memory_call *memory_call_new(enum memory_verb verb, struct place place, const char *group,
                                    const char *client_id)
{
    struct span names[] = {span_of(place.topic), span_of(place.queue), span_of(group), span_of(client_id)};
    size_t bytes = sizeof(struct memory_call);
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        bytes += names[i].size + 1;
    struct memory_call *call = xcalloc(1, bytes);
    const char **fields[] = {&call->place.topic, &call->place.queue, &call->group, &call->client_id};
    char *cursor = call->names;
    for (size_t i = 0; i < ARRAY_COUNT(names); i++, cursor++)
        *fields[i] = span_put(&cursor, names[i]).data;
    call->verb = verb;
    return call;
}

void memory_call_drop_records(struct memory_call *call)
{
    for (size_t i = 0; i < call->record_count; i++)
        memory_record_release(call->records[i]);
    free(call->records);
    call->records = NULL;
    call->record_count = 0;
}

void memory_call_free(struct memory_call *call)
{
    timer_stop(&call->timer);
    task_stop(&call->task);
    memory_call_drop_records(call);
    for (size_t i = 0; i < call->claim_count; i++)
        free(call->claims[i].evict);
    for (size_t i = 0; call->members && i < call->member_count; i++)
        free(call->members[i]);
    word_list_clear(&call->topics);
    free(call->claims);
    free(call->members);
    free(call->error);
    free(call);
}

void memory_call_fail(struct memory_call *call, enum broker_status status, const char *format, ...)
{
    struct error err;
    va_list args;
    va_start(args, format);
    (void)vsnprintf(err.text, sizeof err.text, format, args);
    va_end(args);
    free(call->error);
    call->error = xstrdup(err.text);
    call->status = status;
}
