#include "cli/app/socket_app.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

/* Each handler shares it, so whoever has it alone knows that none is running. */
static pthread_rwlock_t handlers = PTHREAD_RWLOCK_INITIALIZER;
static atomic_bool leaving;

struct serving {
    struct call *call;
    const struct socket_app *app;
};

bool socket_app_leaving(void)
{
    return leaving;
}

static enum mq_result on_message(struct mq_delivery *delivery, const struct mq_message *message)
{
    enum mq_result result = MQ_RETRY;
    pthread_rwlock_rdlock(&handlers);
    if (!leaving) {
        const struct socket_app *app = ((struct serving *)delivery->context)->app;
        result = app->handle(app->ctx, delivery, message);
    }
    pthread_rwlock_unlock(&handlers);
    return result;
}

static void on_log(void *context, const char *line)
{
    call_note(((struct serving *)context)->call, "%s", line);
}

/* An app often runs where the daemon's file, with its secrets, cannot be read: so only if there is need.
 * Returns an exit status, having said what is wrong. */
static int find_subscription(struct call *call, struct mq_options *options)
{
    options->subscription = call->subscription;
    options->socket_path = call_option(call, "socket");
    if (!options->socket_path && !call->config_named)
        options->socket_path = getenv("MQ_SIDECAR_SOCKET");
    bool has_file = call->config_named || access(call->config_path, R_OK) == 0;
    if (options->subscription && (options->socket_path || !has_file))
        return EXIT_SUCCESS;
    if (!has_file)
        return call_misuse(call, "name the subscription with -s, or a config file with -c");
    const struct subscription_config *subscription = call_subscription(call);
    if (!subscription)
        return EXIT_FAILURE;
    options->subscription = subscription->name;
    if (!options->socket_path)
        options->socket_path = call_config(call)->sidecar.socket;
    return EXIT_SUCCESS;
}

int socket_app_run(struct call *call, const struct socket_app *app)
{
    int64_t concurrency = 1;
    if (!call_number(call, "concurrency", 1, MQ_MAX_CONCURRENCY, &concurrency))
        return EXIT_USAGE;
    struct serving serving = {call, app};
    struct mq_options options = {
        .handler = on_message,
        .context = &serving,
        .app_name = call->command->name,
        .concurrency = (int)concurrency,
        .spare_workers = app->spare_workers,
        .log = on_log,
    };
    int status = find_subscription(call, &options);
    if (status != EXIT_SUCCESS)
        return status;
    bool stopped_cleanly = mq_sidecar_run(&options);
    leaving = true;
    pthread_rwlock_wrlock(&handlers);
    pthread_rwlock_unlock(&handlers);
    return stopped_cleanly ? EXIT_SUCCESS : EXIT_FAILURE;
}
