/* Reads a config file into a document. */
#ifndef MQS_CONFIG_READER_H
#define MQS_CONFIG_READER_H

#include "config/document.h"

/* Also reads the variables and secret files that it names. `path` is only for messages. NULL for a line that
 * is not understood, an unknown section or key, or one given twice. */
struct document *reader_parse(const char *path, struct span text, struct error *err);

/* The same from the file at `path`. */
struct document *reader_load(const char *path, struct error *err);

/* The same for state_dir in [sidecar] alone, whatever is wrong with the other lines. */
struct document *reader_load_state_dir(const char *path, struct error *err);

#endif
