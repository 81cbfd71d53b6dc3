/* Fetching messages whose places are known, many at a time. */
#ifndef MQS_CLI_POISON_FETCH_H
#define MQS_CLI_POISON_FETCH_H

#include "cli/poison/survey.h"

struct fetch {
    struct place place;
    int64_t offset;
    void *ctx;
};

/* Where the entry's content is: its copy, or the source queue if the copy is only a stub. */
struct fetch fetch_content(const struct book *book, const struct entry *entry, void *ctx);

/* Calls on_found for each that the broker still has. Reorders the list. */
bool fetch_all(struct remote *remote, struct fetch *fetches, size_t count,
               void (*on_found)(const struct fetch *fetch, const struct message *message));

/* Whether a message found at the place of fetch_content() is the entry's own. */
bool fetch_is_entry(const struct entry *entry, const struct message *found);

/* Sets *original to the entry's message as the app gets it, for free(); or to NULL if it is gone. */
bool fetch_original(const struct book *book, const struct entry *entry, struct message **original);

#endif
