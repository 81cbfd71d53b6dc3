/* The open cases of the queues that this sidecar does not run, for when the topic's queues have changed.
 *
 * Their state queues are read once in each membership, and repeatedly while such a case may hold a key on
 * another queue. A queue that the topic has lost is retained in the group for as long as it has entries. */
#ifndef MQS_CORE_REMOTE_CASES_H
#define MQS_CORE_REMOTE_CASES_H

#include "core/rounds.h"
#include "core/state_scan.h"

struct queue;
struct subscription;

/* All zeroes is ready for use. */
struct remote_cases {
    struct state_scan *scan;
    struct rounds rounds;
    uint64_t required_round; /* the first whose results are current */
    int64_t started_ms, next_ms;
    struct remote_head *heads; /* by key hash */
    size_t head_count;
    struct word_list missing;  /* state queues that the source topic lacked at the last round */
    uint64_t confirm_round;    /* of the layout, begun after that */
    struct word_list removed;  /* those of them that it still lacked then */
    struct word_list retained; /* as last passed to the broker */
    bool is_error_logged;
};

/* Starts a round if one is due. Call only while the subscription is a member. */
void remote_cases_step(struct subscription *sub);
void remote_cases_clear(struct remote_cases *remote);

/* What has been read no longer suffices, so a new round starts. */
void remote_cases_invalidate(struct subscription *sub);

static inline bool remote_cases_are_current(const struct remote_cases *remote)
{
    return rounds_has_finished(&remote->rounds, remote->required_round);
}

/* The running queue is about to end here, so its cases become remote ones. */
void remote_cases_add_queue(struct queue *queue);

/* Whether a remote case of `key` precedes a message of `queue` that has this order time. */
bool remote_cases_hold_key(const struct queue *queue, struct span key, int64_t order_unix_ms);

/* Whether the source topic has lost this queue, while the state topic still has it. */
bool remote_cases_is_removed(const struct subscription *sub, const char *queue);

#endif
