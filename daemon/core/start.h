/* Where a source queue begins if the group has no offset in it, and `start` is not `earliest`.
 *
 * `start` skips the history from before the group. It must not skip the first messages of a queue that is
 * added later, so once in each membership, when it first matters, the group's age is looked up:
 *
 * - A group in which no sidecar has left an offset is new. The queues that exist now begin at `start`, and
 *   later ones at their first message.
 * - Any other began with the earliest page in the state queues of those that have an offset, and its queues
 *   begin at that time. Their first message would be wrong: that offset may be a moment old, from a member
 *   that is starting beside us.
 * - But a queue that a sidecar has once released is not new: the group was deleted or renamed, or the offset
 *   was lost. It begins at `start`, or where it was released if that is earlier. */
#ifndef MQS_CORE_START_H
#define MQS_CORE_START_H

#include "broker/broker.h"

struct queue;

/* All zeroes is ready for use. */
struct start {
    enum { START_UNASKED, START_ASKING, START_NEW_GROUP, START_OLD_GROUP } state;
    struct request request;
    struct word_list queues;
    size_t asked;          /* how many of them have been asked for their offset */
    int64_t page_unix_ms;  /* of the first page of the one being asked; 0 if it has none */
    int64_t began_unix_ms; /* of an old group; 0 if that is longer ago than the state topic remembers */
    int64_t retry_ms;
    char *trouble;
};

/* False while it is not known yet; the subscription's queues are stepped when it is. */
bool start_find(struct queue *queue, struct position *position);

/* Where the queue begins, given the offset of that position. */
int64_t start_limit(const struct queue *queue, int64_t offset);

void start_clear(struct start *start);

#endif
