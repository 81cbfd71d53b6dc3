/* All that the state topic still tells of one message, open or closed. */
#ifndef MQS_CLI_POISON_STORY_H
#define MQS_CLI_POISON_STORY_H

#include "cli/poison/survey.h"

struct story_event {
    int64_t unix_ms;
    const char *what;
    char *who, *detail; /* printable */
};

struct story {
    struct book *book;
    struct entry *last;  /* the entry as last seen: the story's own, without its detail */
    struct entry *first; /* the same, as last seen before a repair; NULL if that has expired */
    struct story_event *events;
    size_t event_count;
};

/* Set `id`, and leave the rest zero. One id can have several stories. */
struct stories {
    struct span id;
    struct story *stories;
    size_t count;
};

/* Whether it was closed without being handled. */
static inline bool is_discarded(const struct entry *entry)
{
    return entry->verdict == VERDICT_DROPPED || entry->verdict == VERDICT_EXPIRED;
}

/* A hook for a survey whose ctx is a struct stories. */
void stories_on_record(void *ctx, struct book *book, struct entry *entry, const State__Page *page,
                       const State__Record *record);
void stories_clear(struct stories *stories);

#endif
