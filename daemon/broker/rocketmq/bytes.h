/* Big-endian bytes: a buffer that grows as it is written, and a cursor that cannot read past its end. */
#ifndef MQS_ROCKETMQ_BYTES_H
#define MQS_ROCKETMQ_BYTES_H

#include "base/span.h"

#include <endian.h>

/* All zeroes is an empty buffer. */
struct rmq_buffer {
    char *data;
    size_t size, capacity;
};

/* Makes room for `bytes` more, and returns where they go. The size does not change. */
char *rmq_buffer_reserve(struct rmq_buffer *buffer, size_t bytes);
void rmq_buffer_clear(struct rmq_buffer *buffer);

void rmq_put(struct rmq_buffer *buffer, struct span bytes);
void rmq_put_number(struct rmq_buffer *buffer, uint64_t value, size_t width);
/* The length in `width` bytes, then the bytes. */
void rmq_put_sized(struct rmq_buffer *buffer, struct span bytes, size_t width);
/* Also leaves a NUL after the end, so that `data` is a string. */
__attribute__((format(printf, 2, 3))) void rmq_put_text(struct rmq_buffer *buffer, const char *format, ...);

static inline struct span rmq_buffer_span(const struct rmq_buffer *buffer)
{
    return (struct span){buffer->data, buffer->size};
}

static inline void rmq_store(char *at, uint64_t value, size_t width)
{
    for (size_t i = width; i > 0; i--, value >>= 8U)
        at[i - 1] = (char)value;
}

/* Once it has run short, every read gives nothing or 0. */
struct rmq_cursor {
    struct span rest;
    bool ran_short;
};

static inline struct span rmq_take(struct rmq_cursor *cursor, size_t bytes)
{
    if (bytes > cursor->rest.size) {
        *cursor = (struct rmq_cursor){.ran_short = true};
        return (struct span){0};
    }
    struct span taken = {cursor->rest.data, bytes};
    if (bytes)
        cursor->rest = (struct span){taken.data + bytes, cursor->rest.size - bytes};
    return taken;
}

/* `width` is 1 to 8. */
static inline uint64_t rmq_take_number(struct rmq_cursor *cursor, size_t width)
{
    struct span bytes = rmq_take(cursor, width);
    uint64_t value = 0;
    if (!bytes.data)
        return 0;
    memcpy(&value, bytes.data, width);
    return be64toh(value) >> (64 - 8 * width);
}

static inline struct span rmq_take_sized(struct rmq_cursor *cursor, size_t width)
{
    return rmq_take(cursor, rmq_take_number(cursor, width));
}

#endif
