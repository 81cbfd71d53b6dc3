/* Unix stream sockets that are found by path. */
#ifndef MQS_BASE_UNIX_SOCKET_H
#define MQS_BASE_UNIX_SOCKET_H

#include "base/error.h"
#include "base/loop.h"

struct unix_listener;

struct unix_listener_setup {
    const char *path;
    unsigned mode;
    const char *group; /* a name or a number, or NULL */
    /* The descriptor is non-blocking, and now the callee's. */
    void (*on_accept)(void *ctx, int fd);
    void *ctx;
};

/* Creates the path's directory, and replaces a socket that a dead process left. Fails if a live process has
 * the path, which PATH.lock tells. When descriptors run out it logs that, rests and tries again. */
struct unix_listener *unix_listen(struct loop *loop, const struct unix_listener_setup *setup,
                                  struct error *err);

/* Removes the socket. Accepts NULL. */
void unix_listener_free(struct unix_listener *listener);

/* A blocking descriptor, or -1 with errno kept. */
int unix_connect(const char *path, struct error *err);

#endif
