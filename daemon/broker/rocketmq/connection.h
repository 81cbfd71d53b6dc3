/* Requests and replies between this client and RocketMQ's servers.
 *
 * A connection is named by an address and a channel, opens when it is first needed and again after it broke,
 * and lives as long as the network. What is sent in one turn of the loop goes out in one write. */
#ifndef MQS_ROCKETMQ_CONNECTION_H
#define MQS_ROCKETMQ_CONNECTION_H

#include "base/hash.h"
#include "base/loop.h"
#include "broker/rocketmq/frame.h"

/* Apart, so that large messages never delay a renewal, nor a backlog a write. */
enum rmq_channel { RMQ_CONTROL, RMQ_PULLS, RMQ_WRITES };

struct rmq_network;
struct rmq_connection;

/* Embed one in its owner, and set the first two fields. It serves one request at a time. */
struct rmq_call {
    /* Runs once, in a later turn or task. If no reply came, the code is RMQ_NO_REPLY and the remark says why.
     */
    void (*on_reply)(void *ctx, const struct rmq_frame *reply);
    void *ctx;
    struct rmq_connection *connection; /* NULL unless it is pending */
    uint32_t opaque;
    int64_t sent_ms, deadline_ms;
    UT_hash_handle hh;
};

struct rmq_network_events {
    /* A server's own request. */
    void (*on_request)(void *ctx, struct rmq_connection *connection, const struct rmq_frame *request);
    /* The connection broke or never opened. Its calls fail after this. */
    void (*on_closed)(void *ctx, struct rmq_connection *connection, const char *why);
};

/* NULL if TLS cannot be set up. `config` outlives it. */
struct rmq_network *rmq_network_new(struct loop *loop, const struct broker_config *config,
                                    const struct rmq_network_events *events, void *ctx, struct error *err);
/* Every call must have ended or been cancelled. */
void rmq_network_free(struct rmq_network *network);

struct rmq_connection *rmq_connection(struct rmq_network *network, const char *address,
                                      enum rmq_channel channel);

/* Tells the socket that the next request will use from every other of the network's. Never 0. */
uint64_t rmq_connection_serial(const struct rmq_connection *connection);

/* Closes every connection to the address, at the end of this turn. */
void rmq_network_drop(struct rmq_network *network, const char *address, const char *why);

/* Sends a request. If it times out and the server has sent nothing at all meanwhile, the connection is
 * closed. */
void rmq_call(struct rmq_call *call, struct rmq_connection *connection, struct rmq_frame *request,
              int64_t timeout_ms);
/* The same with what rmq_frame_encode() made, which it takes over. */
void rmq_call_encoded(struct rmq_call *call, struct rmq_connection *connection, struct rmq_buffer *request,
                      int64_t timeout_ms);
/* Safe if it is not pending. */
void rmq_call_cancel(struct rmq_call *call);

static inline bool rmq_call_pending(const struct rmq_call *call)
{
    return call->connection != NULL;
}

/* Sends a request whose outcome is of no interest. */
void rmq_send_one_way(struct rmq_connection *connection, struct rmq_frame *request);

/* Answers a server's request, unless that was one-way. */
void rmq_send_reply(struct rmq_connection *connection, const struct rmq_frame *request,
                    struct rmq_frame *reply);

#endif
