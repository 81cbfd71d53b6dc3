/* What `exec` and `forward` share as ordinary apps of the socket. */
#ifndef MQS_CLI_APP_SOCKET_APP_H
#define MQS_CLI_APP_SOCKET_APP_H

#include "cli/command.h"
#include "mq_sidecar.h"

/* clang-format off */
#define SOCKET_APP_OPTIONS                                                                               \
    {"concurrency", "N", "Work on this many messages at once; 1 by default."},                           \
    {"omit-property", "NAME", "Do not pass this property on. May be repeated.", .repeats = true},        \
    {"socket", "PATH", "The daemon's socket; by default that of the file named by -c, else "             \
                       "$MQ_SIDECAR_SOCKET, else that of the default file, else " MQ_DEFAULT_SOCKET "."}
/* clang-format on */

struct socket_app {
    /* Runs on several threads at once. */
    enum mq_result (*handle)(void *ctx, struct mq_delivery *delivery, const struct mq_message *message);
    void *ctx;
    int spare_workers; /* as in mq_options */
};

/* Serves the call's subscription until a signal, and returns the exit status once no handler is running. */
int socket_app_run(struct call *call, const struct socket_app *app);

/* True once socket_app_run() waits only for cancelled handlers. */
bool socket_app_leaving(void);

#endif
