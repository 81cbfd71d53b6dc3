/* Learns the name servers from an HTTP address, and keeps asking. A list is only ever replaced by another. */
#ifndef MQS_ROCKETMQ_DISCOVERY_H
#define MQS_ROCKETMQ_DISCOVERY_H

#include "base/loop.h"
#include "base/word_list.h"

struct rmq_discovery;

/* on_answer runs after each attempt. `url` outlives the discovery. */
struct rmq_discovery *rmq_discovery_new(struct loop *loop, const char *url, void (*on_answer)(void *ctx),
                                        void *ctx);
void rmq_discovery_free(struct rmq_discovery *discovery);

const struct word_list *rmq_discovery_servers(const struct rmq_discovery *discovery);

/* Why the last attempt failed; NULL if it did not, or before the first has ended. */
const char *rmq_discovery_problem(const struct rmq_discovery *discovery);

/* Reads HOST:PORT entries, joined by ";", from the first line. False, with nothing added, if one is malformed
 * or there are none. */
bool rmq_discovery_parse(struct span body, struct word_list *servers);

#endif
