/* Borrowed bytes. They need not be text, and need not end in NUL. */
#ifndef MQS_BASE_SPAN_H
#define MQS_BASE_SPAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct span {
    const char *data; /* may be NULL when size is 0 */
    size_t size;
};

#define SPAN(literal) ((struct span){"" literal, sizeof(literal) - 1})

/* NULL gives the empty span. */
static inline struct span span_of(const char *text)
{
    return (struct span){text, text ? strlen(text) : 0};
}

static inline bool span_equal(struct span a, struct span b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool span_starts(struct span text, struct span prefix)
{
    return text.size >= prefix.size && span_equal((struct span){text.data, prefix.size}, prefix);
}

/* Copies `from` to *cursor, moves the cursor past it, and returns the copy. */
static inline struct span span_put(char **cursor, struct span from)
{
    struct span copy = {*cursor, from.size};
    if (from.size)
        memcpy(*cursor, from.data, from.size);
    *cursor += from.size;
    return copy;
}

/* A copy that ends in NUL, for free(). */
char *span_dup(struct span text);

/* Reads a whole decimal number. False, with *value untouched, for anything else. */
bool span_to_int(struct span text, int64_t *value);

#endif
