/* An app's bytes, fed frame by frame to the real core while it delivers from the memory broker. Tokens count
 * up from a fixed start, so the fuzzer learns to answer them. */
#include "apps/session.h"
#include "apps/wire.h"
#include "broker/memory/cluster.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static uint64_t on_delivery(void *ctx, const struct handover *handover)
{
    return 1;
}

static uint64_t on_cancel(void *ctx, uint64_t token, const char *reason)
{
    return 1;
}

static void on_drained(void *ctx)
{
}

static void on_subscribed(void *ctx, const struct app_terms *terms)
{
}

static void on_close(void *ctx, const char *message, bool retryable)
{
    ((struct session *)ctx)->app = NULL;
}

static uint64_t read_mark(void *ctx)
{
    return 1;
}

static void feed(struct session *session, struct clock *clock, struct span input)
{
    struct error err;
    for (int frames = 0; frames < 40 && input.size >= WIRE_LENGTH_BYTES; frames++) {
        size_t whole = WIRE_LENGTH_BYTES + wire_length(input.data);
        struct span frame = {input.data, whole < input.size ? whole : input.size};
        input = (struct span){input.data + frame.size, input.size - frame.size};
        if (!session_feed(session, &frame, &err))
            break;
        clock_advance(clock, 100);
    }
    if (session->app)
        app_gone(session->app, "the input ended");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct app_link link = {on_delivery, on_cancel, on_drained, on_close, read_mark};
    static struct config *config;
    struct error err;
    struct clock clock;
    log_setup(LEVEL_OFF, LOG_TEXT);
    if (!config)
        config = config_parse("fuzz",
                              SPAN("[broker]\nkind = memory\n[subscription s]\ntopic = t\ngroup = g\n"
                                   "order = key\nbatch = 3\nack_deadline = 500ms\nretry_delay = 10ms\n"),
                              &err);
    clock_init(&clock, 1000000, 0);
    struct memory_cluster *cluster = memory_cluster_new(&clock);
    memory_provision(cluster, &config->subscriptions[0], 1);
    for (size_t i = 0; i < 12; i++)
        memory_append(cluster, (struct place){"t", "0"}, &(struct message){.key = {&"abc"[i % 3], 1}});
    struct broker *broker = memory_client_new(cluster, &clock, BROKER_SIDECAR_PREFIX "a");
    struct engine *engine =
        engine_new(&(struct engine_setup){&clock, broker, BROKER_SIDECAR_PREFIX "a", 1}, config);
    struct session session = {engine, &link, on_subscribed, &session};
    feed(&session, &clock, (struct span){(const char *)data, size});
    engine_free(engine);
    broker->ops->free(broker);
    memory_cluster_free(cluster);
    return 0;
}
