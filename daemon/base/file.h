/* Small files, read and written whole. */
#ifndef MQS_BASE_FILE_H
#define MQS_BASE_FILE_H

#include "base/error.h"
#include "base/span.h"

/* The file's bytes with a NUL after them, for free(). On failure NULL, with errno kept and the path in err.
 * `size` may be NULL. */
char *file_read(const char *path, size_t max_bytes, size_t *size, struct error *err);

/* The same for standard input. Opening /dev/stdin fails on a socket, and on another user's pipe. */
char *file_read_stdin(size_t max_bytes, size_t *size, struct error *err);

/* Replaces the file in one step, so that a crash leaves the old or the new one. Its mode is 0600. */
bool file_write(const char *path, struct span content, struct error *err);

/* Creates a directory and its parents, if they are missing. */
bool file_make_dirs(const char *path, unsigned mode, struct error *err);

/* Locks a file, creating it, until the descriptor is closed. -1 if another process has it: err then says that
 * `what` is in use. */
int file_lock(const char *path, const char *what, struct error *err);

#endif
