/* Single reads. They mostly follow each other through a partition, so each partition's stream is kept open
 * for a moment, and the next read is served from what it has fetched ahead. */
#ifndef MQS_BROKER_KAFKA_READER_H
#define MQS_BROKER_KAFKA_READER_H

#include "broker/kafka/kafka.h"

void kafka_read(struct broker *broker, const char *group, struct place place, int64_t offset,
                size_t max_count, struct request *request);

/* Leaves their calls to kafka_calls_abandon(). */
void kafka_readers_free(struct kafka *kafka);

#endif
