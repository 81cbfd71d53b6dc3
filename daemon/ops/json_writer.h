/* Writes a JSON object straight into a buffer, value by value: as one jansson tree, a status of 1,000 queues
 * would cost megabytes. `name` is a plain word inside an object, and NULL in an array. Text values are made
 * printable, so they can be anyone's. */
#ifndef MQS_OPS_JSON_WRITER_H
#define MQS_OPS_JSON_WRITER_H

#include "base/span.h"

struct evbuffer;
struct json_writer;

/* Opens the outermost object. */
struct json_writer *json_writer_new(struct evbuffer *out);
/* Closes it, and ends the line. */
void json_writer_free(struct json_writer *json);

void json_write_object(struct json_writer *json, const char *name);
void json_write_object_end(struct json_writer *json);
void json_write_array(struct json_writer *json, const char *name);
void json_write_array_end(struct json_writer *json);

void json_write_span(struct json_writer *json, const char *name, struct span value);
/* NULL gives null. */
void json_write_text(struct json_writer *json, const char *name, const char *value);
void json_write_int(struct json_writer *json, const char *name, int64_t value);
void json_write_bool(struct json_writer *json, const char *name, bool value);
void json_write_ratio(struct json_writer *json, const char *name, double value);

#endif
