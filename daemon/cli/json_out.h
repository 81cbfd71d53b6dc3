/* Making and printing what --json gives. */
#ifndef MQS_CLI_JSON_OUT_H
#define MQS_CLI_JSON_OUT_H

#include "base/span.h"

#include <jansson.h>

/* A string: as it is if it is UTF-8, else escaped. */
json_t *json_out_text(struct span text);
/* The same, but null if it is empty. */
json_t *json_out_text_or_null(struct span text);
/* A time as text, or null for 0. */
json_t *json_out_time(int64_t unix_ms);

/* Prints the value on one line of stdout, and releases it. */
void json_out_line(json_t *value);
/* The same over many lines, for people too. */
void json_out_indented(json_t *value);

#endif
