/* Keys on the command line. An argument cannot hold every byte, so a binary key is written as the commands
 * print it, with \xNN escapes. */
#ifndef MQS_CLI_KEY_ARGUMENT_H
#define MQS_CLI_KEY_ARGUMENT_H

#include "base/span.h"

#include <jansson.h>

/* The bytes that `argument` stands for, for free(). It is taken literally unless it has a \xNN escape and is
 * exactly how those bytes are printed, so that text with backslashes stays as it is. */
char *key_argument_decode(const char *argument, size_t *size);

/* Whether `argument` names `key`: literally, as `key` is printed, or as the whole key of a bounded `key`. */
bool key_argument_matches(const char *argument, struct span key);

/* A JSON string that can be passed as --key; null for an empty key. */
json_t *key_argument_json(struct span key);

#endif
