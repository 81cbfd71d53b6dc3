/* A message that the core keeps, counted against buffer_memory until its last holder lets go. */
#ifndef MQS_CORE_PAYLOAD_H
#define MQS_CORE_PAYLOAD_H

#include "core/key.h"

/* The most that is delivered as one message, properties included. */
#define PAYLOAD_MAX_BYTES (MESSAGE_MAX_BODY_BYTES + (1U << 20))

struct budget;

struct payload {
    struct budget *budget;
    uint32_t holders;
    uint32_t bytes;
    struct span key;       /* the bounded order key, for lanes, cases and entries */
    struct span whole_key; /* the order key, as apps get it */
    struct message message;
};

/* What payload_new() will charge. */
size_t payload_bytes(const struct message *message, const struct order_key *key);

struct payload *payload_new(struct budget *budget, const struct message *message, const struct order_key *key,
                            size_t bytes);

static inline struct payload *payload_retain(struct payload *payload)
{
    payload->holders++;
    return payload;
}

/* Accepts NULL. Every payload must be released before its engine is freed. */
void payload_release(struct payload *payload);

#endif
