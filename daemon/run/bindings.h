/* Where each subscription kept its open cases when it last ran, in state_dir/subscriptions.json. After a
 * restart with another group, nothing on the broker leads from the new settings to those cases. */
#ifndef MQS_RUN_BINDINGS_H
#define MQS_RUN_BINDINGS_H

#include "core/engine.h"

/* The caller frees the strings. They are NULL if the file or the subscription is missing. */
struct source_binding bindings_load(const char *state_dir, const char *subscription);

/* Writes the file if the binding has changed. A failure is logged. */
void bindings_save(const char *state_dir, const char *subscription, const struct source_binding *binding);

#endif
