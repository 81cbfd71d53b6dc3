/* Questions about topics: their partitions, and their offsets. */
#ifndef MQS_BROKER_KAFKA_LOOKUP_H
#define MQS_BROKER_KAFKA_LOOKUP_H

#include "broker/kafka/kafka.h"

void kafka_list_queues(struct broker *broker, const char *topic, struct request *request);
void kafka_find_offset(struct broker *broker, struct place place, struct position position,
                       struct request *request);

/* reply: offset, the first that the partition still has; and end_offset. */
void kafka_find_range(struct kafka *kafka, struct place place, struct request *request);

/* Takes `partitions`, which is not empty. reply: offsets and count, the end of each in order, or -1. */
void kafka_find_ends(struct kafka *kafka, rd_kafka_topic_partition_list_t *partitions,
                     struct request *request);

/* Blocks, so for workers only. `replicas` may be NULL. */
rd_kafka_resp_err_t kafka_topic_shape(rd_kafka_t *rk, const char *topic, int timeout_ms, int *partitions,
                                      int *replicas);

#endif
