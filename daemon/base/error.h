/* An error message that gains context on its way up. */
#ifndef MQS_BASE_ERROR_H
#define MQS_BASE_ERROR_H

#include <stdbool.h>

struct error {
    char text[768];
};

/* Both return false, so that a failing function can end in `return error_set(...)`. */
__attribute__((format(printf, 2, 3))) bool error_set(struct error *err, const char *format, ...);

/* Puts "context: " in front of the present text. */
__attribute__((format(printf, 2, 3))) bool error_wrap(struct error *err, const char *format, ...);

#endif
