/* Open messages as they are shown: in a table, or as JSON. */
#ifndef MQS_CLI_POISON_LISTING_H
#define MQS_CLI_POISON_LISTING_H

#include "base/text.h"
#include "cli/poison/items.h"

#include <jansson.h>

/* What will happen to it next, in a few words. */
enum { LISTING_NEXT_BYTES = TEXT_DURATION_BYTES + 16 };
const char *listing_next(const struct item *item, int64_t unix_ms, char out[LISTING_NEXT_BYTES]);

/* How long ago it was poisoned, in whole seconds. */
const char *listing_age(const struct entry *entry, int64_t unix_ms, char out[TEXT_DURATION_BYTES]);

json_t *listing_json(const struct item *item, int64_t unix_ms);

/* Prints up to `limit` of the chosen ones, as a table or a JSON array. */
void listing_print(const struct items *items, bool json, size_t limit);

#endif
