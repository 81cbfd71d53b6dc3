/* Every value of a config, defaults included, with secrets hidden. */
#ifndef MQS_CONFIG_DUMP_H
#define MQS_CONFIG_DUMP_H

#include "config/config.h"

#include <jansson.h>
#include <stdio.h>

/* {"sidecar": {"socket": "...", ...}, "broker": {...}, "subscription orders": {...}}, each value as it is
 * written. Settings that are not set, or are for another kind of broker, are left out. */
json_t *dump_json(const struct config *config);

/* The same as a config file. */
void dump_print(FILE *out, const struct config *config);

#endif
