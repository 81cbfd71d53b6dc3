/* Detects a group whose assignment is incomplete and that no member will rebalance.
 *
 * The cooperative protocol moves a partition in two rebalances. The first assigns it to no member, and the
 * previous owner starts the second after revoking it. If that owner restarts in between, the coordinator
 * replaces the static member and returns the stored assignment, so the second rebalance never starts. */
#ifndef MQS_BROKER_KAFKA_ASSIGNMENT_H
#define MQS_BROKER_KAFKA_ASSIGNMENT_H

#include "broker/kafka/kafka.h"

/* The reply's `count` is the number of unassigned partitions of `topic`. It is 0 if a rebalance is in
 * progress, or if a member is still revoking a partition and will therefore start one. */
void kafka_count_orphaned_partitions(struct kafka *kafka, const char *group, const char *topic,
                                     struct request *request);

#endif
