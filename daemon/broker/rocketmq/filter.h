/* Which of a topic's messages a subscription wants, in the forms that the broker and Java clients use. */
#ifndef MQS_ROCKETMQ_FILTER_H
#define MQS_ROCKETMQ_FILTER_H

#include "config/config.h"

#include <jansson.h>

struct rmq_filter {
    const char *type; /* "TAG" or "SQL92" */
    char *expression;
    struct span *tags; /* into `expression`; none if every tag passes */
    size_t tag_count;
};

/* With a NULL subscription, everything passes. */
void rmq_filter_init(struct rmq_filter *filter, const struct subscription_config *subscription);
void rmq_filter_clear(struct rmq_filter *filter);

bool rmq_filter_is_sql(const struct rmq_filter *filter);

/* The broker compares only the hashes of tags, so the reader checks again. */
bool rmq_filter_passes(const struct rmq_filter *filter, struct span tag);

/* Java's String.hashCode() of UTF-8 text. */
int32_t rmq_tag_hash(struct span tag);

/* The subscription object of a heartbeat. */
json_t *rmq_filter_json(const struct rmq_filter *filter, const char *topic, int64_t version);

/* Whether another client's subscription object selects the same messages, however it is spaced or ordered. */
bool rmq_filter_same(const struct rmq_filter *filter, const json_t *subscription);

#endif
