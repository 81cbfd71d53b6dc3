#include "base/log.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_VALUE_BYTES = 1024, MAX_LINES_A_SECOND = 100 };

static const char *const level_names[] = {"debug", "info", "warning", "error"};

/* How often one wording has been logged in the present second. */
struct repeat {
    const char *event;
    int64_t second;
    int64_t lines;
};

static struct {
    enum log_level level;
    enum log_format format;
    struct repeat repeats[256];
    size_t repeat_count;
} logger = {.level = LEVEL_INFO};

void log_setup(enum log_level level, enum log_format format)
{
    logger.level = level;
    logger.format = format;
}

bool log_enabled(enum log_level level)
{
    return level >= logger.level;
}

static void put_text_field(FILE *out, const struct log_field *field)
{
    if (field->is_number) {
        (void)fprintf(out, " %s=%" PRId64, field->name, field->number);
        return;
    }
    char *value = text_printable(field->text, MAX_VALUE_BYTES);
    const char *quote = strpbrk(value, " \"=\\") ? "\"" : "";
    (void)fprintf(out, " %s=%s", field->name, quote);
    for (const char *c = value; *c; c++) {
        if (*c == '"' || *c == '\\')
            (void)fputc('\\', out);
        (void)fputc(*c, out);
    }
    (void)fputs(quote, out);
    free(value);
}

static json_t *json_field(const struct log_field *field)
{
    if (field->is_number)
        return json_integer(field->number);
    char *text = text_printable(field->text, MAX_VALUE_BYTES);
    json_t *value = json_string(text);
    free(text);
    return value;
}

static void put_line(FILE *out, const char *time, const char *level, const char *event,
                     const struct log_field *fields)
{
    json_t *object = NULL;
    if (logger.format == LOG_JSON)
        object = json_pack("{ssssss}", "time", time, "level", level, "event", event);
    else
        (void)fprintf(out, "%s %s %s", time, level, event);
    for (const struct log_field *field = fields; field->name; field++) {
        if (!field->is_number && !field->text.size)
            continue;
        if (object)
            json_object_set_new(object, field->name, json_field(field));
        else
            put_text_field(out, field);
    }
    if (object)
        json_dumpf(object, out, JSON_COMPACT);
    json_decref(object);
    (void)fputc('\n', out);
}

static void emit(int64_t unix_ms, enum log_level level, const char *event, const struct log_field *fields)
{
    char time[TEXT_TIME_BYTES];
    char *line = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&line, &size); /* so that the line leaves in one write */
    if (!out)
        return;
    put_line(out, text_time(time, unix_ms), level_names[level], event, fields);
    if (fclose(out) == 0)
        (void)fwrite(line, 1, size, stderr);
    free(line);
}

/* Counts this line, and reports what earlier seconds left out. */
static bool is_too_frequent(int64_t unix_ms, const char *event)
{
    struct repeat *own = NULL;
    for (size_t i = 0; i < logger.repeat_count;) {
        struct repeat *repeat = &logger.repeats[i];
        if (repeat->second == unix_ms / 1000) {
            own = repeat->event == event ? repeat : own;
            i++;
            continue;
        }
        if (repeat->lines > MAX_LINES_A_SECOND)
            emit(unix_ms, LEVEL_WARNING, "lines left out",
                 (struct log_field[]){log_str("like", repeat->event),
                                      log_int("count", repeat->lines - MAX_LINES_A_SECOND),
                                      {0}});
        *repeat = logger.repeats[--logger.repeat_count];
    }
    if (!own && logger.repeat_count < ARRAY_COUNT(logger.repeats)) {
        own = &logger.repeats[logger.repeat_count++];
        *own = (struct repeat){event, unix_ms / 1000, 0};
    }
    return own && ++own->lines > MAX_LINES_A_SECOND;
}

void log_write(enum log_level level, const char *event, const struct log_field *fields)
{
    int64_t unix_ms = clock_system_unix_ms();
    if (level == LEVEL_DEBUG || !is_too_frequent(unix_ms, event))
        emit(unix_ms, level, event, fields);
}
