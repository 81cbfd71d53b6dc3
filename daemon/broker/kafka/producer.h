/* Writes messages, and learns where each was stored. */
#ifndef MQS_BROKER_KAFKA_PRODUCER_H
#define MQS_BROKER_KAFKA_PRODUCER_H

#include "broker/kafka/kafka.h"

void kafka_write(struct broker *broker, struct place place, const struct message *messages, size_t count,
                 struct request *request);

/* Connects and gets a producer id now, so that the first write to `topic` does not wait for that. */
void kafka_producer_prepare(struct kafka *kafka, const char *topic);

#endif
