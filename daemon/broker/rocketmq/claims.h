/* A seat's queues: which are its share, and their locks.
 *
 * One lock or unlock request is in flight for a seat at a time, since the broker would run two in any order.
 */
#ifndef MQS_ROCKETMQ_CLAIMS_H
#define MQS_ROCKETMQ_CLAIMS_H

#include "broker/rocketmq/member.h"

struct rmq_seat;

struct rmq_claim {
    struct place place;
    size_t feed;
    int id;
    bool share;    /* by the last allocation */
    bool retained; /* by the last allocation: it is shared out, though the topic no longer has it */
    bool assigned_as_retained;
    bool assigned; /* from on_assign until it is released */
    bool revoked;
    bool locked; /* the broker may hold a lock in our name */
    bool asked;  /* in the request that is in flight */
    bool granted;
    int64_t due_ms; /* of the next attempt to lock it outside a renewal, or to assign it; else CLOCK_NEVER */
    int64_t refused_since_ms;
    int64_t lease_until_ms; /* as last reported */
    int64_t quiet_until_ms; /* no lease is reported before this */
    char *evictee;
    uint64_t evict_after_list;
    int64_t evicted_ms;
    struct rmq_trail trail; /* of its last stream */
};

/* All zeroes is empty. */
struct rmq_claims {
    struct rmq_claim **all; /* every queue that the broker has had */
    size_t count;
    struct rmq_claim **by_id[RMQ_MAX_FEEDS];
    size_t id_count[RMQ_MAX_FEEDS];
    struct rmq_call call;
    int64_t renewal_due_ms;
    int64_t resume_ms, unlock_resume_ms; /* after a failure */
};

void rmq_claims_clear(struct rmq_claims *claims);
/* NULL if there is none. */
struct rmq_claim *rmq_claims_find(const struct rmq_claims *claims, size_t feed, int queue_id);
bool rmq_claims_any_assigned(const struct rmq_claims *claims);

/* Works the share out again, from the routes and the seat's list. */
void rmq_claims_allocate(struct rmq_seat *seat);

/* Assigns, revokes, and sends the next request that is due. Sets the seat's timer for what is not due yet. */
void rmq_claims_work(struct rmq_seat *seat);

/* The broker may have forgotten our locks, or a peer may break them. */
void rmq_claims_interrupt(struct rmq_seat *seat, const char *why);

/* Unlocks everything. False while that is under way; the seat is woken when it has ended. */
bool rmq_claims_give_up(struct rmq_seat *seat);

void rmq_claim_release(struct rmq_seat *seat, struct rmq_claim *claim);
void rmq_claim_evict(struct rmq_seat *seat, struct rmq_claim *claim, const char *owner);

/* The queue object of the protocol. */
json_t *rmq_claim_json(const struct rmq_seat *seat, const struct rmq_claim *claim);

#endif
