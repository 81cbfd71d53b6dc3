/* What stands after the = of a line, and what it means: quotes, a trailing comment, ${NAME}, a file. */
#ifndef MQS_CONFIG_WRITTEN_H
#define MQS_CONFIG_WRITTEN_H

#include "config/settings.h"

/* The part of `written` inside its quotes, or before its comment. Fails if a quote is not closed. */
bool written_value(const struct setting *setting, bool secret, const char *written, struct span *value,
                   struct error *err);

/* Replaces ${NAME} and ${NAME:-default} from the environment, and $${ by ${. For free(); NULL on failure. */
char *written_expand(struct span value, bool secret, struct error *err);

/* A secret from a file, without the line break at its end. For free(); NULL on failure. */
char *written_read_secret(const char *path, struct error *err);

#endif
