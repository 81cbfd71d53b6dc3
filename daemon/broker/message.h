/* A message as any broker has it. The struct only points at bytes that someone else owns. */
#ifndef MQS_BROKER_MESSAGE_H
#define MQS_BROKER_MESSAGE_H

#include "base/span.h"

/* The largest body, once inflated. A larger one is undecodable. */
#define MESSAGE_MAX_BODY_BYTES (16u << 20)

struct property {
    struct span name;
    struct span value;
};

struct message {
    /* The message's own UNIQ_KEY, else the offset id; on Kafka TOPIC-PARTITION@OFFSET.
     * To write: RocketMQ stores it as UNIQ_KEY, and makes one up if it is empty; Kafka ignores it. */
    struct span id;
    /* __SHARDINGKEY, else the first of KEYS, else SHARDING_KEY; or the record key.
     * To write: the record key; on RocketMQ it becomes KEYS if the properties have none. */
    struct span key;
    /* TAGS; on Kafka the header `tag` without JSON quotes; the header also stays among the properties.
     * To write: stored there, unless the properties already have it. */
    struct span tag;
    struct span body; /* inflated */
    /* The user's, with KEYS and __SHARDINGKEY, but without TAGS, UNIQ_KEY and the broker's bookkeeping: so
     * they can be written to another topic as they are. A name may repeat. */
    const struct property *properties;
    size_t property_count;
    int64_t offset;
    int64_t born_unix_ms;
    int64_t stored_unix_ms; /* when it reached its queue: for a delayed message, when it was due */
    bool tombstone;
    const char *undecodable; /* NULL, or why the record could not be decoded; `body` is then its raw bytes */
    /* RocketMQ: the id that all the messages of a batch send share, if the broker stored one. Entries written
     * by earlier releases have it in place of `id`. Copies omit it. */
    struct span batch_id;
};

/* The last property of that name, as in the brokers' own clients; its data is NULL if there is none. */
struct span message_property(const struct message *message, struct span name);

/* How many bytes message_copy() needs. */
size_t message_copy_bytes(const struct message *message);

/* Fills *copy, with all that it points at placed in `room`, which must be aligned as malloc() aligns. */
void message_copy(struct message *copy, const struct message *message, void *room);

/* A copy in one allocation, for free(). */
struct message *message_dup(const struct message *message);

#endif
