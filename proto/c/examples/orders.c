/* Prints each order event, and rejects the ones that have no body.
 *
 *     cc orders.c $(pkg-config --cflags --libs mq-sidecar) -o orders && ./orders */
#include <mq_sidecar.h>

#include <errno.h>
#include <stdio.h>
#include <string.h>

static enum mq_result on_order(struct mq_delivery *delivery, const struct mq_message *message)
{
    if (message->body.size == 0)
        return mq_reject(delivery, "the event has no body");
    printf("%.*s: %.*s\n", (int)message->key.size, message->key.data, (int)message->body.size,
           message->body.data);
    if (fflush(stdout) != 0)
        return mq_retry(delivery, "cannot write: %s", strerror(errno));
    return MQ_ACK;
}

int main(void)
{
    struct mq_options options = {.subscription = "orders", .concurrency = 8, .handler = on_order};
    return mq_sidecar_run(&options) ? 0 : 1;
}
