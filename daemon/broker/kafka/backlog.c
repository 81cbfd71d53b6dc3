#include "broker/kafka/backlog.h"

#include "base/memory.h"

#include <stdalign.h>
#include <stdlib.h>

enum { CHUNK_BYTES = 16 << 10 };

struct entry {
    size_t bytes; /* with this header and padding */
    struct message message;
    alignas(max_align_t) char room[];
};

struct kafka_chunk {
    struct kafka_chunk *next;
    size_t capacity;
    size_t read;
    size_t written;
    alignas(max_align_t) char entries[];
};

static struct entry *entry_at(struct kafka_chunk *chunk, size_t at)
{
    return (struct entry *)(void *)(chunk->entries + at);
}

static struct kafka_chunk *chunk_for(struct kafka_backlog *backlog, size_t bytes)
{
    struct kafka_chunk *last = backlog->last;
    if (last && last->capacity - last->written >= bytes)
        return last;
    size_t capacity = bytes > CHUNK_BYTES / 4 ? bytes : CHUNK_BYTES;
    struct kafka_chunk *chunk = xmalloc(sizeof *chunk + capacity);
    *chunk = (struct kafka_chunk){.capacity = capacity};
    *(last ? &last->next : &backlog->first) = chunk;
    backlog->last = chunk;
    backlog->bytes += capacity;
    return chunk;
}

void kafka_backlog_push(struct kafka_backlog *backlog, const struct message *message)
{
    size_t align = alignof(max_align_t);
    size_t bytes = (sizeof(struct entry) + message_copy_bytes(message) + align - 1) / align * align;
    struct kafka_chunk *chunk = chunk_for(backlog, bytes);
    struct entry *entry = entry_at(chunk, chunk->written);
    entry->bytes = bytes;
    message_copy(&entry->message, message, entry->room);
    chunk->written += bytes;
}

const struct message *kafka_backlog_peek(const struct kafka_backlog *backlog)
{
    return backlog->first ? &entry_at(backlog->first, backlog->first->read)->message : NULL;
}

static void drop_chunk(struct kafka_backlog *backlog)
{
    struct kafka_chunk *chunk = backlog->first;
    backlog->first = chunk->next;
    if (!backlog->first)
        backlog->last = NULL;
    backlog->bytes -= chunk->capacity;
    free(chunk);
}

void kafka_backlog_pop(struct kafka_backlog *backlog)
{
    struct kafka_chunk *chunk = backlog->first;
    chunk->read += entry_at(chunk, chunk->read)->bytes;
    if (chunk->read == chunk->written)
        drop_chunk(backlog);
}

void kafka_backlog_clear(struct kafka_backlog *backlog)
{
    while (backlog->first)
        drop_chunk(backlog);
}
