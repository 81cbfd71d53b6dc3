/* A subscription's open messages as a command sees them: the state topic, read into one ledger for each queue
 * and scope. It needs no sidecar. */
#ifndef MQS_CLI_POISON_SURVEY_H
#define MQS_CLI_POISON_SURVEY_H

#include "cli/remote/errand.h"
#include "core/ledger.h"

struct survey;

/* The pages of one scope in one queue. */
struct book {
    struct survey *survey;
    size_t queue; /* an index in the survey's list */
    char *scope;
    struct ledger ledger;
    struct book *next;
};

/* Set `remote` and perhaps the hook, and leave the rest zero. */
struct survey {
    struct remote *remote;
    /* As the ledger's own hook. */
    void (*on_record)(void *ctx, struct book *book, struct entry *entry, const State__Page *page,
                      const State__Record *record);
    void *ctx;

    struct queue_list queues;
    struct errand *reads; /* one for each queue; `offset` is where it goes on, and 0 at first */
    struct book **books;  /* a list for each queue */
    int64_t page_offset;  /* of the page that the hook is being told of */
    size_t strays;        /* messages in the state topic that are not pages */
};

/* Each of these returns false with remote->err set. The survey must be cleared in any case. */

/* Finds the queues, or only the one named, and reads nothing yet. */
bool survey_open(struct survey *survey, const char *only_queue);

/* Reads the pages that have come since the last time: at first, all the history that the broker still has. */
bool survey_read(struct survey *survey);

/* Opens it and reads only as much as tells what is open. */
bool survey_load(struct survey *survey, const char *only_queue);

void survey_clear(struct survey *survey);

/* The book after this one, or the first for NULL. NULL at the end. */
struct book *survey_next(const struct survey *survey, const struct book *book);

const char *book_queue(const struct book *book);
/* The topic that its messages came from. */
const char *book_topic(const struct book *book);

#endif
