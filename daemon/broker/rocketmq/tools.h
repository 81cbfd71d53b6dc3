/* The requests that a broker sends to its clients: that a group has changed, and those of mqadmin and the
 * dashboard. */
#ifndef MQS_ROCKETMQ_TOOLS_H
#define MQS_ROCKETMQ_TOOLS_H

#include "broker/rocketmq/client.h"

void rmq_serve(struct rmq_client *client, struct rmq_connection *connection, const struct rmq_frame *request);

#endif
