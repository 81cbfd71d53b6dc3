/* A new body for a poisoned or held message. The original is kept. */
#ifndef MQS_CLI_POISON_REPAIR_H
#define MQS_CLI_POISON_REPAIR_H

#include "cli/poison/items.h"

/* The body in a file, or in stdin for "-", for free(). NULL on failure, or if it is empty. */
char *repair_read(const char *path, size_t *size, struct error *err);

/* Writes it as another copy beside the original, and tells where. It counts once a REPLAY record names that
 * offset. False with the remote's err set. */
bool repair_write(const struct item *item, struct span body, int64_t *offset);

#endif
