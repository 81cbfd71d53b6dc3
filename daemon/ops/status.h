/* The daemon's state as JSON, for `status`, `trace` and the status page. It holds no message body and no
 * secret, and all its text is printable. */
#ifndef MQS_OPS_STATUS_H
#define MQS_OPS_STATUS_H

#include "ops/view.h"

struct evbuffer;

void status_write(const struct view *view, struct evbuffer *out);

/* {"events": [...]}: what is remembered of one message, oldest first. */
void status_write_history(struct engine *engine, struct span id, struct evbuffer *out);

#endif
