#include "broker/kafka/shares.h"

#include <stdlib.h>

static struct place place_of(const struct kafka_shares *shares, int32_t partition,
                             char name[KAFKA_QUEUE_NAME_BYTES])
{
    return (struct place){shares->topic, kafka_queue_name(partition, name)};
}

static bool is_callers(const struct kafka_shares *shares, int32_t partition)
{
    return !shares->is_leaving && kafka_share_of(shares, partition) >= SHARE_HELD;
}

void kafka_shares_clear(struct kafka_shares *shares)
{
    free(shares->by_partition);
}

enum kafka_share kafka_share_of(const struct kafka_shares *shares, int32_t partition)
{
    return (size_t)partition < shares->count ? shares->by_partition[partition] : SHARE_NONE;
}

bool kafka_shares_any(const struct kafka_shares *shares)
{
    for (size_t i = 0; i < shares->count; i++)
        if (shares->by_partition[i] != SHARE_NONE)
            return true;
    return false;
}

void kafka_shares_set(struct kafka_shares *shares, int32_t partition, enum kafka_share share)
{
    while (shares->count <= (size_t)partition)
        ARRAY_PUSH(shares->by_partition, shares->count) = SHARE_NONE;
    shares->revoking_count -= shares->by_partition[partition] == SHARE_REVOKING;
    shares->revoking_count += share == SHARE_REVOKING;
    shares->by_partition[partition] = share;
    if (share < SHARE_HELD && shares->committer)
        kafka_committer_forget(shares->committer, partition);
}

bool kafka_shares_announce(struct kafka_shares *shares)
{
    char name[KAFKA_QUEUE_NAME_BYTES];
    bool any = false;
    for (int32_t i = 0; (size_t)i < shares->count && !shares->is_leaving; i++) {
        if (shares->by_partition[i] != SHARE_DUE)
            continue;
        any = true;
        kafka_shares_set(shares, i, SHARE_HELD);
        shares->events->on_assign(shares->ctx, place_of(shares, i, name));
    }
    return any;
}

void kafka_shares_revoke(struct kafka_shares *shares, int32_t partition, int64_t within_ms)
{
    char name[KAFKA_QUEUE_NAME_BYTES];
    bool must_ask = is_callers(shares, partition);
    kafka_shares_set(shares, partition, must_ask ? SHARE_REVOKING : SHARE_NONE);
    if (must_ask)
        shares->events->on_revoke(shares->ctx, place_of(shares, partition, name), within_ms);
}

void kafka_shares_lose(struct kafka_shares *shares, int32_t partition, const char *why)
{
    char name[KAFKA_QUEUE_NAME_BYTES];
    bool must_tell = is_callers(shares, partition);
    kafka_shares_set(shares, partition, SHARE_NONE);
    if (must_tell)
        shares->events->on_lost(shares->ctx, place_of(shares, partition, name), why);
}

void kafka_shares_lose_all(struct kafka_shares *shares, enum kafka_share from, const char *why)
{
    for (int32_t i = 0; (size_t)i < shares->count; i++)
        if (shares->by_partition[i] >= from)
            kafka_shares_lose(shares, i, why);
}

void kafka_shares_renew(struct kafka_shares *shares, int64_t until_ms)
{
    char name[KAFKA_QUEUE_NAME_BYTES];
    for (int32_t i = 0; (size_t)i < shares->count; i++)
        if (is_callers(shares, i))
            shares->events->on_lease(shares->ctx, place_of(shares, i, name), until_ms);
}

void kafka_shares_refuse(struct kafka_shares *shares, bool taken, const char *why)
{
    char name[KAFKA_QUEUE_NAME_BYTES];
    for (int32_t i = 0; (size_t)i < shares->count; i++)
        if (is_callers(shares, i))
            shares->events->on_refused(shares->ctx, place_of(shares, i, name), taken, why);
}
