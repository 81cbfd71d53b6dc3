/* The admin socket, which only the daemon's own user can reach. A connection carries one request, a line of
 * JSON, and one reply, which ends when the connection does. A failure is {"error": TEXT}.
 *
 *     {"command": "status"}                                               the status
 *     {"command": "trace", "id": ID}                                      {"events": [...]}
 *     {"command": "pause" or "resume", "subscription"?, "queue"?}         {"subscription"}
 *     {"command": "seek", "to": POSITION, "subscription"?, "queue"?}      {"subscription", "queues": COUNT}
 *     {"command": "breaker", "open": BOOL, "subscription"?}               {"subscription"}
 *
 * The subscription may be left out when there is only one. */
#ifndef MQS_OPS_ADMIN_H
#define MQS_OPS_ADMIN_H

#include "base/error.h"
#include "base/loop.h"
#include "base/span.h"

enum { ADMIN_MAX_REQUEST_BYTES = 8192, ADMIN_MAX_CONNECTIONS = 64, ADMIN_TIMEOUT_MS = 10000 };

struct admin;
struct evbuffer;

/* Where the socket is, for free(). */
char *admin_path(const char *state_dir);

/* `answer` is given each request, without its line end, and fills in the reply. */
struct admin *admin_new(struct loop *loop, const char *state_dir,
                        void (*answer)(void *ctx, struct span request, struct evbuffer *reply), void *ctx,
                        struct error *err);
/* Accepts NULL. */
void admin_free(struct admin *admin);

/* Fills in the reply to a request that failed. */
void admin_write_error(struct evbuffer *reply, const char *text);

#endif
