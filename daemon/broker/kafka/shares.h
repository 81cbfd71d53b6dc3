/* Which partitions a member has, and what its caller has been told of each. */
#ifndef MQS_BROKER_KAFKA_SHARES_H
#define MQS_BROKER_KAFKA_SHARES_H

#include "broker/kafka/committer.h"

enum kafka_share {
    SHARE_NONE,
    SHARE_DUE,      /* Kafka has assigned it, and the caller is yet to be told */
    SHARE_HELD,     /* the caller has it */
    SHARE_REVOKING, /* and has been asked to release it */
};

struct kafka_shares {
    /* The owner sets these, and zeroes the rest. */
    const char *topic;
    const struct member_events *events;
    void *ctx;
    struct kafka_committer *committer; /* or NULL; it forgets the partitions that the caller no longer has */
    bool is_leaving;                   /* the caller is told nothing more */

    enum kafka_share *by_partition;
    size_t count;
    size_t revoking_count;
};

void kafka_shares_clear(struct kafka_shares *shares);

enum kafka_share kafka_share_of(const struct kafka_shares *shares, int32_t partition);
bool kafka_shares_any(const struct kafka_shares *shares);

/* Tells the caller nothing. */
void kafka_shares_set(struct kafka_shares *shares, int32_t partition, enum kafka_share share);

/* Gives the caller those that are due. True if there were any. */
bool kafka_shares_announce(struct kafka_shares *shares);

/* Asks the caller to release the partition, or takes it if the caller does not have it. */
void kafka_shares_revoke(struct kafka_shares *shares, int32_t partition, int64_t within_ms);

/* Takes one away; or all that have got as far as `from`. */
void kafka_shares_lose(struct kafka_shares *shares, int32_t partition, const char *why);
void kafka_shares_lose_all(struct kafka_shares *shares, enum kafka_share from, const char *why);

/* For each that the caller has: on_lease, or on_refused. */
void kafka_shares_renew(struct kafka_shares *shares, int64_t until_ms);
void kafka_shares_refuse(struct kafka_shares *shares, bool taken, const char *why);

#endif
