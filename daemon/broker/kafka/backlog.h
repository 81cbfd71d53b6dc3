/* Messages that were fetched before their stream had room for them, oldest first.
 * They are copies: one record of librdkafka's would keep its whole fetch in memory. */
#ifndef MQS_BROKER_KAFKA_BACKLOG_H
#define MQS_BROKER_KAFKA_BACKLOG_H

#include "broker/message.h"

/* All zeroes is empty. */
struct kafka_backlog {
    struct kafka_chunk *first;
    struct kafka_chunk *last;
    size_t bytes; /* allocated */
};

void kafka_backlog_push(struct kafka_backlog *backlog, const struct message *message);

/* NULL if it is empty. */
const struct message *kafka_backlog_peek(const struct kafka_backlog *backlog);
void kafka_backlog_pop(struct kafka_backlog *backlog);
void kafka_backlog_clear(struct kafka_backlog *backlog);

#endif
