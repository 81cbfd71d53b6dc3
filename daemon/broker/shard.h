/* The choice of a queue that RocketMQ and the memory broker share. */
#ifndef MQS_BROKER_SHARD_H
#define MQS_BROKER_SHARD_H

#include "base/span.h"

/* What RocketMQ's SelectMessageQueueByHash picks among `count` queues, given the key as a String. */
size_t shard_by_java_hash(struct span key, size_t count);

#endif
