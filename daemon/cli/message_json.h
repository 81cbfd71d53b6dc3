/* A message as JSON: what `tail --json` prints is what `send --file` reads. */
#ifndef MQS_CLI_MESSAGE_JSON_H
#define MQS_CLI_MESSAGE_JSON_H

#include "base/error.h"
#include "broker/message.h"

#include <jansson.h>

/* An object, in which a name that repeats has an array of values. A value that is not UTF-8 is
 * {"base64": TEXT}. */
json_t *message_json_properties(const struct message *message);

/* Sets id, key, tag, properties, and body or body_base64; and key_base64 for a key that is not UTF-8. */
void message_json_add(json_t *object, const struct message *message);

struct message_line {
    struct message *message; /* for free() */
    char *queue;             /* for free(); NULL if the line names none */
};

bool message_json_parse(struct span text, struct message_line *line, struct error *err);

#endif
