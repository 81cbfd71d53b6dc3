/* The JSON of RocketMQ's bodies, in which a key may also be a bare number or an object. */
#ifndef MQS_ROCKETMQ_FASTJSON_H
#define MQS_ROCKETMQ_FASTJSON_H

#include "broker/rocketmq/bytes.h"

#include <jansson.h>

/* NULL if it is malformed. A key that is not a string becomes one that holds its text, to be parsed in turn.
 */
json_t *rmq_json_parse(struct span text);

/* Appends the value's text, and releases the value. */
void rmq_json_put(struct rmq_buffer *out, json_t *value);

/* A member's text or number: "" or 0 if it is absent or of another type. */
const char *rmq_json_text(const json_t *object, const char *name);
int64_t rmq_json_int(const json_t *object, const char *name);

#endif
