/* A member's standing at one broker: its heartbeat, the broker's list of members, and its claims on that
 * broker's queues.
 *
 * The queues of a broker are shared out by that broker's own list. While all lists agree, this is what Java
 * members compute; while they do not, each queue still has an owner that can reach it. */
#ifndef MQS_ROCKETMQ_SEAT_H
#define MQS_ROCKETMQ_SEAT_H

#include "broker/rocketmq/claims.h"
#include "broker/rocketmq/member.h"

struct rmq_seat {
    LIST_ENTRY(rmq_seat) link;
    struct member *member;
    char *broker;
    struct rmq_connection *connection; /* NULL while the broker has no master */
    struct timer wake;
    struct rmq_claims claims;

    bool filter_checked;

    /* These hold for the present socket alone. */
    bool registered;
    bool listed;
    bool unique; /* it has been the only member with its id */
    bool gone;   /* after leaving */

    struct rmq_call heartbeat, list, comparison;
    int64_t heartbeat_due_ms, list_due_ms, retry_ms;
    uint64_t lists_asked, lists_answered;
    int64_t list_failing_ms; /* when the first of a run of failed lists was asked for, or 0 */
    struct word_list ids;    /* sorted */
    int64_t lost_ms;         /* when it last stopped being listed */
    int64_t settled_ms;      /* the share stays as it is until then */
    bool share_stale;

    int64_t version; /* of our subscriptions */
    char *trouble;
    char *mismatch;
    int64_t mismatch_ms;
};

/* Adds it to the member. It starts with rmq_seat_follow_routes(). */
void rmq_seat_new(struct member *member, const char *broker);
void rmq_seat_free(struct rmq_seat *seat);

/* Call it when a route has been looked up. False if the seat has no further use. */
bool rmq_seat_follow_routes(struct rmq_seat *seat);

/* Does whatever has become due, at the end of this turn. */
void rmq_seat_wake(struct rmq_seat *seat);
void rmq_seat_refresh_list(struct rmq_seat *seat);
void rmq_seat_disconnected(struct rmq_seat *seat, const char *why);

/* Unregisters wherever that has not been done, without waiting for answers. */
void rmq_seat_say_goodbye(struct rmq_seat *seat);

bool rmq_seat_may_lock(const struct rmq_seat *seat);
/* How often the id is in the list. */
size_t rmq_seat_lists(const struct rmq_seat *seat, const char *id);
/* How many in the list are not sidecars. */
size_t rmq_seat_foreign(const struct rmq_seat *seat);

#endif
