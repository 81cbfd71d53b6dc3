/* Lines from a file or a pipe, for a reader that must know when the next would keep it waiting. */
#ifndef MQS_CLI_TOPIC_LINES_H
#define MQS_CLI_TOPIC_LINES_H

#include "base/error.h"
#include "base/span.h"

/* Room for the largest body in base64. */
enum { LINES_MAX_BYTES = 32 << 20 };

/* Set `fd`, and leave the rest zero. */
struct lines {
    int fd;
    size_t number; /* of the last line, from 1 */
    char *buffer;
    size_t start, searched, end, capacity;
    bool ended;
};

enum lines_result { LINES_LINE, LINES_NOT_YET, LINES_END, LINES_ERROR };

/* The next line that is not blank, without its line ending or a BOM, valid until the next call. LINES_NOT_YET
 * comes only without `wait`. */
enum lines_result lines_next(struct lines *lines, bool wait, struct span *line, struct error *err);

/* Leaves the descriptor open. */
void lines_clear(struct lines *lines);

#endif
