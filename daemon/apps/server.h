/* The app socket: accepts apps, and carries frames between them and the core. A fault costs that connection
 * alone. */
#ifndef MQS_APPS_SERVER_H
#define MQS_APPS_SERVER_H

#include "base/loop.h"
#include "core/engine.h"

enum { APP_SERVER_MAX_CONNECTIONS = 1024 };

struct app_server;

struct app_server *app_server_new(struct loop *loop, struct engine *engine,
                                  const struct sidecar_config *config, struct error *err);

/* Closes every connection. Call it before engine_free(). Accepts NULL. */
void app_server_free(struct app_server *server);

#endif
