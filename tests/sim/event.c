#include "sim/event.h"

#include "base/memory.h"
#include "core/ledger.h"

#include <inttypes.h>

static const char *const kind_names[EVENT_KIND_COUNT] = {
    "settings", "produce", "deliver", "read",  "exit",  "report",  "extend",  "cancel", "answer", "heard",
    "hang_up",  "copy",    "commit",  "lease", "write", "drop",    "expire",  "open",   "close",  "forget",
    "resize",   "impair",  "skip",    "fault", "step",  "breaker", "reorder", "memory", "status", "end"};

#define FIELD(name) {#name, offsetof(struct event, name)}
static const struct {
    const char *name;
    size_t at;
} fields[] = {FIELD(sidecar), FIELD(app),   FIELD(token),    FIELD(queue),       FIELD(offset),
              FIELD(key),     FIELD(epoch), FIELD(until),    FIELD(count),       FIELD(limit),
              FIELD(policy),  FIELD(late),  FIELD(replay),   FIELD(exact),       FIELD(diverts),
              FIELD(expiry),  FIELD(sent),  FIELD(deadline), FIELD(key_setting), FIELD(source)};

/* The words for `what`, where it has them. */
static const char *word_for(enum event_kind kind, int64_t what)
{
    static const char *const natures[] = {"plain", "filtered", "sidelined", "undecodable", "duplicate"};
    static const char *const orders[] = {"by_queue", "by_key", "unordered"};
    static const char *const answers[] = {"ack", "failed", "not_started", "unavailable", "reject"};
    size_t index = (size_t)what;
    switch (kind) {
    case EVENT_PRODUCE:
        return index < ARRAY_COUNT(natures) ? natures[index] : NULL;
    case EVENT_DELIVER:
        return index < ARRAY_COUNT(orders) ? orders[index] : NULL;
    case EVENT_ANSWER:
        return index < ARRAY_COUNT(answers) ? answers[index] : NULL;
    case EVENT_COPY:
        return index < REASON_COUNT ? reason_names[index] : NULL;
    case EVENT_CLOSE:
        return index < VERDICT_COUNT ? verdict_names[index] : NULL;
    default:
        return NULL;
    }
}

void event_print(FILE *out, const struct event *event)
{
    bool has_place = event->offset || event->kind == EVENT_DELIVER || event->kind == EVENT_PRODUCE;
    (void)fprintf(out, "%7" PRId64 " %s", event->ms, kind_names[event->kind]);
    for (size_t i = 0; i < ARRAY_COUNT(fields); i++) {
        const int64_t *value = (const int64_t *)((const char *)event + fields[i].at);
        if (*value || (has_place && (value == &event->queue || value == &event->offset)))
            (void)fprintf(out, " %s=%" PRId64, fields[i].name, *value);
    }
    const char *word = word_for(event->kind, event->what);
    if (word)
        (void)fprintf(out, " what=%s", word);
    else if (event->what)
        (void)fprintf(out, " what=%" PRId64, event->what);
}

static bool parse_field(char *text, struct event *event)
{
    const char *name = strsep(&text, "=");
    if (text && strcmp(name, "what") == 0) {
        for (event->what = 0; word_for(event->kind, event->what); event->what++)
            if (strcmp(text, word_for(event->kind, event->what)) == 0)
                return true;
        return span_to_int(span_of(text), &event->what);
    }
    for (size_t i = 0; i < ARRAY_COUNT(fields); i++)
        if (strcmp(name, fields[i].name) == 0)
            return span_to_int(span_of(text), (int64_t *)((char *)event + fields[i].at));
    return false;
}

bool event_parse(char *line, struct event *event)
{
    char *rest = NULL;
    *event = (struct event){0};
    if (!span_to_int(span_of(strtok_r(line, " \n", &rest)), &event->ms))
        return false;
    struct span kind = span_of(strtok_r(NULL, " \n", &rest));
    while (event->kind < EVENT_KIND_COUNT && !span_equal(kind, span_of(kind_names[event->kind])))
        event->kind++;
    for (char *field; (field = strtok_r(NULL, " \n", &rest));)
        if (!parse_field(field, event))
            return false;
    return event->kind < EVENT_KIND_COUNT && event->queue >= 0 && event->offset >= 0 && event->sidecar >= 0;
}
