#include "broker/rocketmq/bytes.h"

#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 512 };

char *rmq_buffer_reserve(struct rmq_buffer *buffer, size_t bytes)
{
    size_t needed = buffer->size + bytes;
    if (!buffer->data || needed > buffer->capacity) {
        size_t doubled = buffer->capacity ? buffer->capacity * 2 : FIRST_CAPACITY;
        buffer->capacity = needed > doubled ? needed : doubled;
        buffer->data = xrealloc(buffer->data, buffer->capacity);
    }
    return buffer->data + buffer->size;
}

void rmq_buffer_clear(struct rmq_buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct rmq_buffer){0};
}

void rmq_put(struct rmq_buffer *buffer, struct span bytes)
{
    char *end = rmq_buffer_reserve(buffer, bytes.size);
    buffer->size += span_put(&end, bytes).size;
}

void rmq_put_number(struct rmq_buffer *buffer, uint64_t value, size_t width)
{
    rmq_store(rmq_buffer_reserve(buffer, width), value, width);
    buffer->size += width;
}

void rmq_put_sized(struct rmq_buffer *buffer, struct span bytes, size_t width)
{
    rmq_put_number(buffer, bytes.size, width);
    rmq_put(buffer, bytes);
}

void rmq_put_text(struct rmq_buffer *buffer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, args);
    va_end(args);
    va_start(args, format);
    (void)vsnprintf(rmq_buffer_reserve(buffer, length + 1), length + 1, format, args);
    va_end(args);
    buffer->size += length;
}
