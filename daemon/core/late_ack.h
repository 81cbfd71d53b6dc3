/* A late ack for a queue that is no longer ours: it is passed to the new owner through the state topic, as a
 * command. */
#ifndef MQS_CORE_LATE_ACK_H
#define MQS_CORE_LATE_ACK_H

#include "base/clock.h"
#include "broker/broker.h"

struct subscription;
LIST_HEAD(late_acks, late_ack);

void late_ack_send(struct subscription *sub, struct place place, int64_t offset, struct span id);

/* Whether one for a queue of that name is on its way, and has not failed yet. */
bool late_acks_include(const struct late_acks *acks, const char *queue);

/* Gives up on those that are still on their way. */
void late_acks_clear(struct late_acks *acks);

#endif
