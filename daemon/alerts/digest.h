/* What a webhook has yet to be told, in bounded space: a count of each kind, and a few examples. */
#ifndef MQS_ALERTS_DIGEST_H
#define MQS_ALERTS_DIGEST_H

#include "alerts/item.h"

enum { DIGEST_ITEMS_PER_KIND = 20 };

/* All zeroes is an empty one. */
struct digest {
    struct item *items[ITEM_KINDS * DIGEST_ITEMS_PER_KIND]; /* oldest first */
    size_t item_count;
    size_t kept[ITEM_KINDS];
    uint64_t counts[ITEM_KINDS];
};

/* Whether digest_add() would keep an item of this kind. Of messages it keeps the first, and of states the
 * last. */
bool digest_wants(const struct digest *digest, int kind);

/* Counts one more, and shares the item if it wants it. `item` may be NULL otherwise. */
void digest_add(struct digest *digest, int kind, struct item *item);

/* Moves everything in `later` to the end of `digest`. A later round of reminders replaces an earlier one. */
void digest_merge(struct digest *digest, struct digest *later);

void digest_forget(struct digest *digest, int kind);
void digest_clear(struct digest *digest);
uint64_t digest_total(const struct digest *digest);

#endif
