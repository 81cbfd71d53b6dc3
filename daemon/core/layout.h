/* Follows the source topic's list of queues. When it changes, producers send keys to other queues than
 * before, so a case from before the change holds its key on every queue. */
#ifndef MQS_CORE_LAYOUT_H
#define MQS_CORE_LAYOUT_H

#include "broker/broker.h"
#include "core/ledger.h"
#include "core/rounds.h"

struct queue;
struct subscription;

/* Producers can go on using the old list for this long. */
constexpr int64_t LAYOUT_PRODUCER_DELAY_MS = 60000;

/* All zeroes is ready for use. */
struct layout {
    struct word_list queues; /* the readable ones */
    uint64_t id;             /* a hash of the writable queues' names; 0 until they have been listed */
    int64_t changed_unix_ms; /* when a sidecar of the group noticed the last change, or 0 */
    struct rounds rounds;
    uint64_t listed_round; /* the last that succeeded */
    struct request request;
    int64_t started_ms; /* of the last round */
};

/* For one queue: which of its messages were fetched before the topic was last listed. */
struct layout_watermark {
    int64_t verified_offset;
    int64_t pending_offset; /* becomes verified_offset when `round` has finished */
    uint64_t round;
};

/* Lists the topic if that is due or requested. The subscription and its queues are stepped afterwards. */
void layout_step(struct subscription *sub);
void layout_clear(struct layout *layout);

/* Takes account of a change that a ledger's last owner knew of, or that happened after it wrote. */
void layout_merge(struct subscription *sub, const struct ledger_source *source);

/* Whether a case with this head may be on a queue that its key no longer goes to. */
static inline bool layout_predates_change(const struct layout *layout, const struct entry *head)
{
    return layout->changed_unix_ms &&
           entry_get_order_time(head) < layout->changed_unix_ms + LAYOUT_PRODUCER_DELAY_MS;
}

/* The order of one key's messages on two queues. It is total, so two cases never wait for each other. */
static inline bool layout_precedes(int64_t unix_ms, uint64_t queue_hash, int64_t other_unix_ms,
                                   uint64_t other_queue_hash)
{
    return unix_ms != other_unix_ms ? unix_ms < other_unix_ms : queue_hash < other_queue_hash;
}

/* Whether the list is known to have no such queue. */
bool layout_lacks_queue(const struct layout *layout, const char *queue);

/* Lists the topic soon, after which the queue's messages so far count as verified. */
void layout_verify(struct queue *queue);

#endif
