/* A TCP client socket on the loop, with or without TLS. It reads and writes the caller's own buffers. */
#ifndef MQS_ROCKETMQ_SOCKET_H
#define MQS_ROCKETMQ_SOCKET_H

#include "base/error.h"
#include "base/loop.h"
#include "config/config.h"

#include <openssl/types.h>
#include <sys/types.h>

struct rmq_socket;

/* None runs before rmq_socket_open() returns, and none may close the socket. */
struct rmq_socket_events {
    void (*on_readable)(void *ctx);
    /* Once it is connected, and after a write that was cut short. */
    void (*on_writable)(void *ctx);
    /* It could not connect. Nothing follows. */
    void (*on_failed)(void *ctx, const char *why);
};

/* For SSL_CTX_free(). NULL if a certificate or key of the settings cannot be loaded. */
SSL_CTX *rmq_tls_new(const struct broker_config *config, struct error *err);

/* `address` is HOST:PORT, and an IPv6 host may have brackets. Each address of the host is tried in turn.
 * `tls` may be NULL. */
struct rmq_socket *rmq_socket_open(struct loop *loop, SSL_CTX *tls, const char *address,
                                   const struct rmq_socket_events *events, void *ctx);
void rmq_socket_close(struct rmq_socket *socket);

/* Both return how many bytes moved, which may be 0, or -1 once the connection is over. */
ssize_t rmq_socket_read(struct rmq_socket *socket, char *into, size_t room, struct error *err);
ssize_t rmq_socket_write(struct rmq_socket *socket, struct span bytes, struct error *err);

/* Stops or resumes on_readable, on a socket that is connected. */
void rmq_socket_pause(struct rmq_socket *socket, bool paused);

#endif
