/* The cases on this sidecar that need a person. Only the first REMINDERS_MAX are followed. */
#ifndef MQS_ALERTS_REMINDERS_H
#define MQS_ALERTS_REMINDERS_H

#include "alerts/digest.h"

enum { REMINDERS_MAX = 1000 };

/* All zeroes is an empty one. */
struct reminders {
    struct reminder *table;
};

/* Adds or removes the case that the notice is about, if it calls for that. */
void reminders_notice(struct reminders *reminders, const struct notice *notice, int64_t unix_ms);

/* Replaces the digest's reminders by the present ones, oldest first. */
void reminders_recall(const struct reminders *reminders, struct digest *digest);

size_t reminders_count(const struct reminders *reminders);
void reminders_clear(struct reminders *reminders);

#endif
