/* Apollo's last good values, kept in state_dir for a daemon that starts while Apollo is down. */
#ifndef MQS_LIVE_CACHE_H
#define MQS_LIVE_CACHE_H

#include "base/error.h"

#include <jansson.h>

/* Sets *values to a new object, or to NULL if none are kept for this source. False if the file cannot be
 * used. */
bool cache_read(const char *state_dir, const char *source, json_t **values, struct error *err);

bool cache_write(const char *state_dir, const char *source, json_t *values, struct error *err);

#endif
