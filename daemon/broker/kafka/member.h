/* Membership of a consumer group: turns assignments into leases, and holds a rebalance until the revoked
 * partitions have been released.
 *
 * Every member is static, under a name made from the client id unless `instance_id` gives one, so a sidecar
 * that was killed takes its own place again with no rebalance. Only with `instance_id` does it also keep its
 * place when it stops cleanly. If the replacement leaves partitions unassigned (assignment.h), the member
 * rejoins to start a rebalance. */
#ifndef MQS_BROKER_KAFKA_MEMBER_H
#define MQS_BROKER_KAFKA_MEMBER_H

#include "broker/kafka/kafka.h"

struct member *kafka_join(struct broker *broker, const struct subscription_config *subscription,
                          const struct member_events *events, void *ctx);
void kafka_release(struct member *member, struct place place);
void kafka_leave(struct member *member);
void kafka_member_close(struct member *member);

/* As the member, if it is that group's; otherwise from outside. */
void kafka_commit(struct broker *broker, struct member *member, const char *group, struct place place,
                  int64_t offset, struct request *request);

const struct word_list *kafka_member_tags(const struct member *member);

#endif
