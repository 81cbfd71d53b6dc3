/* One line per event on stderr: time, level, fixed wording, then fields.
 *
 *     log_warning("lease lapsed", log_str("queue", name), log_int("open", count));
 *
 * Values are escaped and cut here, so text from a peer can be passed as it is. A field with an empty value is
 * left out. Past 100 lines a second with one wording, lines are counted instead, and the count is logged.
 * Never pass a secret or a message body. Call from the loop's thread only. */
#ifndef MQS_BASE_LOG_H
#define MQS_BASE_LOG_H

#include "base/span.h"

enum log_level { LEVEL_DEBUG, LEVEL_INFO, LEVEL_WARNING, LEVEL_ERROR, LEVEL_OFF };
enum log_format { LOG_TEXT, LOG_JSON };

struct log_field {
    const char *name; /* NULL ends the list */
    struct span text;
    int64_t number;
    bool is_number;
};

static inline struct log_field log_span(const char *name, struct span value)
{
    return (struct log_field){.name = name, .text = value};
}

static inline struct log_field log_str(const char *name, const char *value)
{
    return log_span(name, span_of(value));
}

static inline struct log_field log_int(const char *name, int64_t value)
{
    return (struct log_field){.name = name, .number = value, .is_number = true};
}

void log_setup(enum log_level level, enum log_format format);
bool log_enabled(enum log_level level);

/* `event` must outlive the process: a literal. */
void log_write(enum log_level level, const char *event, const struct log_field *fields);

#define log_at(level, event, ...)                                                                      \
    (log_enabled(level) ? log_write(level, event, (struct log_field[]){__VA_ARGS__ __VA_OPT__(, ){0}}) \
                        : (void)0)
#define log_debug(...) log_at(LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_at(LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_at(LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) log_at(LEVEL_ERROR, __VA_ARGS__)

#endif
