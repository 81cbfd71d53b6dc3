/* White space as it reaches a file from an input method or a web page: no-break and full-width too. */
#ifndef MQS_CONFIG_SPACE_H
#define MQS_CONFIG_SPACE_H

#include "base/span.h"

/* The size in bytes of the space that stands there, or 0. */
size_t space_at_start(struct span text);
size_t space_at_end(struct span text);

bool space_within(struct span text);

/* Without spaces at either end. */
struct span space_trim(struct span text);

#endif
