/* Lays remote values over the file's. They are a JSON object such as {"subscription.orders.order": "key"}.
 * The text is taken as it is: a remote value cannot read this machine's environment or files. */
#ifndef MQS_LIVE_OVERLAY_H
#define MQS_LIVE_OVERLAY_H

#include "config/document.h"
#include "live/live.h"

#include <jansson.h>

/* All zeroes is an empty one. */
struct overlay {
    struct live_override *overrides;
    size_t count;
    char *ignored; /* the first key that was left out, and why; else NULL */
};

/* A new object with those of `all` that start with a section's word: the rest belong to others. */
json_t *overlay_pick(json_t *all);

/* Changes the document, and tells how in `overlay`. `values` may be NULL. A key is left out if it names no
 * live setting, or a section that the document lacks and that `values` gives no topic or url. */
void overlay_apply(struct overlay *overlay, struct document *document, json_t *values, const char *source);

void overlay_clear(struct overlay *overlay);

#endif
