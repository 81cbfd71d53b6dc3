#include "run/run.h"

#include "alerts/alerts.h"
#include "apps/server.h"
#include "base/memory.h"
#include "broker/open.h"
#include "live/live.h"
#include "ops/ops.h"
#include "run/bindings.h"
#include "run/identity.h"

#include <event2/event.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/resource.h>

enum { ALERT_FLUSH_MS = 1000 };

static const int handled_signals[] = {SIGTERM, SIGINT, SIGHUP};

struct daemon {
    struct loop *loop;
    struct live *live;
    struct config *first;  /* parts that cannot be reconfigured go on reading this one */
    struct config **later; /* the last is in force */
    size_t later_count;
    struct identity identity;
    struct alerts *alerts;
    struct broker *broker;
    struct engine *engine;
    struct app_server *apps;
    struct ops *ops;
    struct event *signals[ARRAY_COUNT(handled_signals)];
    bool stopped;
};

static void on_config(void *ctx, struct config *next)
{
    struct daemon *daemon = ctx;
    log_setup(next->sidecar.log_level, next->sidecar.log_format);
    alerts_configure(daemon->alerts, next);
    engine_configure(daemon->engine, next);
    while (daemon->later_count && !engine_uses_old_config(daemon->engine))
        config_free(daemon->later[--daemon->later_count]);
    ARRAY_PUSH(daemon->later, daemon->later_count) = next;
}

static void on_notice(void *ctx, const struct notice *notice)
{
    alerts_notice(((struct daemon *)ctx)->alerts, notice);
}

static void on_stopped(void *ctx)
{
    ((struct daemon *)ctx)->stopped = true;
}

static struct source_binding load_binding(void *ctx, const char *subscription)
{
    return bindings_load(((struct daemon *)ctx)->first->sidecar.state_dir, subscription);
}

static void save_binding(void *ctx, const char *subscription, const struct source_binding *binding)
{
    bindings_save(((struct daemon *)ctx)->first->sidecar.state_dir, subscription, binding);
}

static void on_signal(evutil_socket_t number, short what, void *ctx)
{
    struct daemon *daemon = ctx;
    if (number == SIGHUP) {
        live_reload(daemon->live);
        return;
    }
    log_info("shutting down", log_str("signal", number == SIGTERM ? "SIGTERM" : "SIGINT"));
    ops_stopping(daemon->ops);
    engine_stop(daemon->engine);
}

/* glibc otherwise raises its mmap threshold after the first large body, and then keeps freed bodies in its
 * heap; and gives each of librdkafka's threads a heap of its own. Both would put resident memory above the
 * budget. */
static void tune_process(void)
{
    mallopt(M_MMAP_THRESHOLD, 512 * 1024);
    mallopt(M_TRIM_THRESHOLD, 4 * 1024 * 1024);
    mallopt(M_ARENA_MAX, 2);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static bool start_engine(struct daemon *daemon, struct error *err)
{
    const char *client_id = daemon->identity.client_id;
    daemon->broker = broker_open(&(struct broker_setup){daemon->loop, daemon->first, client_id}, err);
    if (!daemon->broker)
        return false;
    struct engine_setup setup = {.clock = &daemon->loop->clock,
                                 .broker = daemon->broker,
                                 .client_id = client_id,
                                 .on_notice = on_notice,
                                 .on_stopped = on_stopped,
                                 .ctx = daemon,
                                 .load_binding = load_binding,
                                 .save_binding = save_binding};
    if (getentropy(&setup.seed, sizeof setup.seed) != 0)
        return error_set(err, "the system has no random numbers to give");
    daemon->alerts = alerts_new(daemon->loop, daemon->first, client_id);
    daemon->engine = engine_new(&setup, daemon->first);
    return true;
}

static bool start(struct daemon *daemon, const char *config_path, struct error *err)
{
    daemon->loop = loop_new();
    for (size_t i = 0; i < ARRAY_COUNT(handled_signals); i++) {
        daemon->signals[i] = evsignal_new(daemon->loop->base, handled_signals[i], on_signal, daemon);
        evsignal_add(daemon->signals[i], NULL);
    }
    daemon->live = live_new(daemon->loop, config_path, on_config, daemon, err);
    if (!daemon->live)
        return false;
    daemon->first = live_take_first(daemon->live);
    const struct sidecar_config *settings = &daemon->first->sidecar;
    log_setup(settings->log_level, settings->log_format);
    if (!identity_init(&daemon->identity, settings->state_dir, err) || !start_engine(daemon, err))
        return false;
    daemon->apps = app_server_new(daemon->loop, daemon->engine, settings, err);
    if (!daemon->apps)
        return false;
    daemon->ops = ops_new(&(struct ops_setup){daemon->loop, daemon->engine, daemon->first,
                                              daemon->identity.client_id, daemon->live, daemon->alerts},
                          err);
    return daemon->ops != NULL;
}

static void clear(struct daemon *daemon)
{
    ops_free(daemon->ops);
    app_server_free(daemon->apps);
    engine_free(daemon->engine);
    alerts_free(daemon->alerts);
    if (daemon->broker)
        daemon->broker->ops->free(daemon->broker);
    identity_clear(&daemon->identity);
    live_free(daemon->live);
    while (daemon->later_count)
        config_free(daemon->later[--daemon->later_count]);
    free(daemon->later);
    config_free(daemon->first);
    for (size_t i = 0; i < ARRAY_COUNT(handled_signals); i++)
        event_free(daemon->signals[i]);
    loop_free(daemon->loop);
}

int run_daemon(const char *config_path)
{
    struct daemon daemon = {0};
    struct error err;
    tune_process();
    bool started = start(&daemon, config_path, &err);
    if (started) {
        log_info("started", log_str("version", VERSION), log_str("client_id", daemon.identity.client_id),
                 log_str("socket", daemon.first->sidecar.socket));
        loop_until(daemon.loop, &daemon.stopped, CLOCK_NEVER);
        alerts_flush(daemon.alerts, ALERT_FLUSH_MS);
        log_info("stopped");
    } else {
        (void)fprintf(stderr, "mq-sidecar: %s\n", err.text);
    }
    clear(&daemon);
    return started ? EXIT_SUCCESS : EXIT_FAILURE;
}
