/* The messages that a replay concerns, and what has become of each. No I/O: records go in by the hook. */
#ifndef MQS_CLI_POISON_TALLY_H
#define MQS_CLI_POISON_TALLY_H

#include "cli/poison/items.h"

enum outcome {
    OUTCOME_PENDING,
    OUTCOME_SUCCEEDED,
    OUTCOME_FAILED,  /* or was closed without being run */
    OUTCOME_BLOCKED, /* behind one that failed */
    OUTCOME_COUNT
};

/* It outlives its entry. */
struct tracked {
    struct book *book;
    int64_t offset;
    struct span id;
    size_t held;  /* how many of those that come next are behind it */
    bool request; /* it needs a REPLAY record of its own */
    int64_t asked_before, failed_before_unix_ms;
    int64_t repaired_offset; /* of a copy to replay in its place, or -1 */
    enum outcome outcome;
    char *error; /* printable, with OUTCOME_FAILED */
};

struct tally {
    struct tracked *all; /* case by case */
    size_t count;
    size_t case_count;
    size_t outcomes[OUTCOME_COUNT];
    struct tally_slot *index;
    struct tally_slot *slots;
};

/* Takes each chosen head with its followers. */
void tally_init(struct tally *tally, const struct items *items);
void tally_clear(struct tally *tally);

/* A hook for a survey whose ctx is the tally. */
void tally_on_record(void *ctx, struct book *book, struct entry *entry, const State__Page *page,
                     const State__Record *record);

#endif
