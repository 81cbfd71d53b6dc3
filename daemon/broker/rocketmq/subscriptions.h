/* What a member tells brokers that it subscribes to, and how the rest of its group differs. No I/O. */
#ifndef MQS_ROCKETMQ_SUBSCRIPTIONS_H
#define MQS_ROCKETMQ_SUBSCRIPTIONS_H

#include "broker/rocketmq/member.h"

/* A list of subscription objects, one for each feed. */
json_t *rmq_subscriptions_json(const struct member *member, int64_t version);
json_t *rmq_heartbeat_json(const struct member *member, int64_t version);

/* The subscription objects in a broker's account of a group (request 203), as a new list. */
json_t *rmq_group_subscriptions(const json_t *group);

/* Whether a list of subscription objects is, retry topics aside, just this topic with this filter. */
bool rmq_subscriptions_match(const json_t *subscriptions, const char *topic, const struct rmq_filter *filter);

/* Such a list as "order_event: A || B, refunds: *", for free(). */
char *rmq_subscriptions_text(const json_t *subscriptions);

/* How the broker's account of the group differs from the member, for free(); or NULL. Also gives the highest
 * version of a subscription in it. */
char *rmq_group_difference(const struct member *member, const json_t *group, int64_t *version);

#endif
