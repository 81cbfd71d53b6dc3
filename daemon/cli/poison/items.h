/* The open messages of a survey, sorted into cases. They point into its ledgers, so they last only until it
 * reads again. */
#ifndef MQS_CLI_POISON_ITEMS_H
#define MQS_CLI_POISON_ITEMS_H

#include "cli/poison/survey.h"

struct item {
    struct book *book;
    struct entry *entry;
    struct item *head; /* of its case; perhaps itself */
    size_t held;       /* how many wait behind it. They are the items that come next */
    bool chosen;
};

/* The oldest case first, each as its head and then its followers. */
struct items {
    struct item *items;
    size_t count;
};

void items_gather(struct items *items, const struct survey *survey);
void items_clear(struct items *items);

enum prospect { PROSPECT_HELD, PROSPECT_ASKED, PROSPECT_SCHEDULED, PROSPECT_NEEDS_PERSON, PROSPECT_LOST };
enum prospect item_prospect(const struct item *item, int64_t unix_ms);

/* When a scheduled one is replayed with nobody asking. */
int64_t item_due_unix_ms(const struct item *item);

#endif
