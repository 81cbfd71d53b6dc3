/* Acts on the breaker's rule: parks messages, tells people, and repairs what an outage did. */
#ifndef MQS_CORE_OUTAGE_H
#define MQS_CORE_OUTAGE_H

#include "core/lane.h"

struct subscription;

/* Poisons or parks an item at the front of its lane. Follow with lane_review(). */
void outage_strike(struct queue *queue, struct item *item, enum reason reason, struct span detail,
                   bool probe);

void outage_open(struct subscription *sub, const char *cause, struct span detail);
void outage_close(struct subscription *sub);
void outage_tick(struct subscription *sub, int64_t now_ms);

/* For a queue that has just been taken: its heads that failed during this episode are victims of it. */
void outage_recall_victims(struct queue *queue);

/* Whether the stream is going to the poison topic now. */
bool outage_diverts(const struct subscription *sub);

#endif
