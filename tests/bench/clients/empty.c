/* An empty handler on the C library. See build.sh. */
#include <mq_sidecar.h>

#include <stdlib.h>

static enum mq_result handle(struct mq_delivery *delivery, const struct mq_message *message)
{
    return MQ_ACK;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    struct mq_options options = {
        .subscription = argv[1], .concurrency = (int)strtol(argv[2], NULL, 10), .handler = handle};
    return mq_sidecar_run(&options) ? 0 : 1;
}
