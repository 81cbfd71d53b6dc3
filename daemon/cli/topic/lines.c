#include "cli/topic/lines.h"

#include "base/memory.h"

#include <ctype.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum { READ_BYTES = 256 << 10, LULL_MS = 10 };

static bool fill(struct lines *lines, struct error *err)
{
    if (lines->end - lines->start > LINES_MAX_BYTES)
        return error_set(err, "line %zu is longer than %d MiB", lines->number + 1, LINES_MAX_BYTES >> 20);
    if (lines->start) {
        memmove(lines->buffer, lines->buffer + lines->start, lines->end - lines->start);
        lines->searched -= lines->start;
        lines->end -= lines->start;
        lines->start = 0;
    }
    if (lines->capacity - lines->end < READ_BYTES) {
        lines->capacity = 2 * lines->capacity + READ_BYTES;
        lines->buffer = xrealloc(lines->buffer, lines->capacity);
    }
    ssize_t size = read(lines->fd, lines->buffer + lines->end, READ_BYTES);
    if (size < 0)
        return errno == EINTR || error_set(err, "%s", strerror(errno));
    lines->end += (size_t)size;
    lines->ended = size == 0;
    return true;
}

/* False if the buffer holds no whole line. */
static bool take(struct lines *lines, struct span *line)
{
    if (lines->start == lines->end)
        return false;
    const char *newline = memchr(lines->buffer + lines->searched, '\n', lines->end - lines->searched);
    lines->searched = newline ? (size_t)(newline + 1 - lines->buffer) : lines->end;
    if (!newline && !lines->ended)
        return false;
    *line = (struct span){lines->buffer + lines->start, lines->searched - lines->start};
    lines->start = lines->searched;
    if (!lines->number++ && span_starts(*line, SPAN("\xEF\xBB\xBF")))
        *line = (struct span){line->data + 3, line->size - 3};
    while (line->size && isspace((unsigned char)line->data[line->size - 1]))
        line->size--;
    return true;
}

enum lines_result lines_next(struct lines *lines, bool wait, struct span *line, struct error *err)
{
    for (;;) {
        while (take(lines, line))
            if (line->size)
                return LINES_LINE;
        if (lines->ended)
            return LINES_END;
        if (!wait && poll(&(struct pollfd){.fd = lines->fd, .events = POLLIN}, 1, LULL_MS) == 0)
            return LINES_NOT_YET;
        if (!fill(lines, err))
            return LINES_ERROR;
    }
}

void lines_clear(struct lines *lines)
{
    free(lines->buffer);
    *lines = (struct lines){0};
}
