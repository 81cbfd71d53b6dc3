#include "cli/remote/settings_check.h"

#include "base/memory.h"
#include "core/engine.h"
#include "run/bindings.h"

static struct source_binding load_binding(void *ctx, const char *subscription)
{
    const struct remote *remote = ctx;
    return bindings_load(remote->call->config->sidecar.state_dir, subscription);
}

/* state_dir belongs to the daemon. */
static void discard_binding(void *ctx, const char *subscription, const struct source_binding *binding)
{
}

char *settings_check_find_refusal(struct remote *remote)
{
    struct engine_setup setup = {.clock = &remote->loop->clock,
                                 .broker = remote->broker,
                                 .client_id = "",
                                 .ctx = remote,
                                 .load_binding = load_binding,
                                 .save_binding = discard_binding};
    remote->loop->clock.stale = true;
    struct engine *engine = engine_new(&setup, remote->call->config);
    const char *refusal = nullptr;
    while (!engine_check_settings(engine, remote->subscription->name, &refusal))
        loop_turn(remote->loop);
    char *copy = refusal ? xstrdup(refusal) : nullptr;
    engine_free(engine);
    return copy;
}
