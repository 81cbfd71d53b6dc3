/* Turning bytes from outside into text that is safe to show. */
#ifndef MQS_BASE_TEXT_H
#define MQS_BASE_TEXT_H

#include "base/span.h"

bool text_is_utf8(struct span bytes);

/* Makes the bytes valid UTF-8 in place, with a question mark for each that is not. */
void text_repair(char *bytes, size_t size);

/* The longest start of `text` that fits max_bytes and does not split a character. */
struct span text_cut(struct span text, size_t max_bytes);

/* Valid UTF-8 on one line, for free(): invalid bytes and control characters become \xNN, \n, \r or \t.
 * Past max_bytes of input it ends in "...". Doing it twice changes nothing but the cut. */
char *text_printable(struct span bytes, size_t max_bytes);

/* "250ms", "3s", "1.5s", "5m", "2h5m" or "3d4h". Returns `out`. */
enum { TEXT_DURATION_BYTES = 32 };
const char *text_duration(char out[TEXT_DURATION_BYTES], int64_t ms);

/* "2031-05-04T12:30:00.250Z". Returns `out`. */
enum { TEXT_TIME_BYTES = 40 };
const char *text_time(char out[TEXT_TIME_BYTES], int64_t unix_ms);

#endif
