/* The `key` setting that is in force on one queue. Open cases hold keys that were read with the setting of
 * their time, so a changed setting applies to a queue only once it has none. */
#ifndef MQS_CORE_KEY_SETTING_H
#define MQS_CORE_KEY_SETTING_H

#include "config/config.h"

struct queue;

/* All zeroes is an empty one. */
struct key_setting {
    struct key_source source;
    char *text;
    bool is_outdated; /* it is not the subscription's */
};

/* For a queue that starts to run, and whose cases have been built. */
void key_setting_select(struct queue *queue);

/* For entries that are about to be restored from their copies: puts in force the setting that the ledger
 * names. If it names none, it gets the subscription's. */
void key_setting_use_stored(struct queue *queue);

/* Whether the setting is outdated, and nothing depends on it any more. */
bool key_setting_can_update(const struct queue *queue);

/* Puts the subscription's setting in force. No buffered message may have a key from the outdated one. */
void key_setting_update(struct queue *queue);

/* Whether an operator's change is waiting. An upgrade that only reads repeated properties anew is not one. */
static inline bool key_setting_is_deferred(const struct key_setting *setting)
{
    return setting->is_outdated && !setting->source.uses_first_value;
}

/* Says why the subscription's setting is not in force on the queue, for free(). */
char *key_setting_describe(struct queue *queue);

void key_setting_clear(struct key_setting *setting);

#endif
