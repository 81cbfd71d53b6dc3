/* The core: every decision about leases, lanes, deadlines, commits, cases and the breaker.
 *
 * It does no I/O of its own. Events come from a broker, from apps and from a clock, and it answers through
 * the same three, so the daemon and the simulator run the same code. It calls out from the clock's timers and
 * tasks, or from inside a call made to it. */
#ifndef MQS_CORE_ENGINE_H
#define MQS_CORE_ENGINE_H

#include "base/clock.h"
#include "broker/broker.h"
#include "core/report.h"

struct engine;

/* Where a subscription keeps its open cases, and whose they are. All NULL if that is not known. */
struct source_binding {
    char *group, *topic, *state_topic;
};

struct engine_setup {
    struct clock *clock;
    struct broker *broker;
    const char *client_id;
    uint64_t seed;                                             /* random, and different for each start */
    void (*on_notice)(void *ctx, const struct notice *notice); /* may be NULL */
    void (*on_stopped)(void *ctx);                             /* after engine_stop() */
    void *ctx;
    /* Both or neither may be NULL. They keep the binding that a subscription last ran with across restarts.
     * The engine frees the strings that load_binding() returns. */
    struct source_binding (*load_binding)(void *ctx, const char *subscription);
    void (*save_binding)(void *ctx, const char *subscription, const struct source_binding *binding);
};

/* The config must live until it is replaced; the setup's pointers must outlive the engine. */
struct engine *engine_new(const struct engine_setup *setup, const struct config *config);

/* At any time: it tells neither the broker nor the apps anything, as in a crash. Apps' handles die with it.
 */
void engine_free(struct engine *engine);

/* Puts new settings in force. The engine lets go of the old config during this call, unless a subscription
 * that was removed or has a new source must drain first, or its open cases refuse the change: free old
 * configs once engine_uses_old_config() is false. */
void engine_configure(struct engine *engine, const struct config *config);
bool engine_uses_old_config(const struct engine *engine);

/* Drains, commits, releases and leaves, closes the apps, then calls on_stopped: all within shutdown_timeout.
 */
void engine_stop(struct engine *engine);

/* Operators ------------------------------------------------------------------------------------------- */

/* These act on this sidecar. `queue` NULL means the whole subscription. Each fails if there is no such
 * subscription, or no such queue here. */
bool engine_pause(struct engine *engine, const char *subscription, const char *queue, bool paused,
                  struct error *err);
/* Drains, then goes on from the position and commits it. Open cases stay. *count is how many queues will
 * move. */
bool engine_seek(struct engine *engine, const char *subscription, const char *queue, struct position position,
                 size_t *count, struct error *err);
/* Opened by hand, the breaker stays open until it is closed by hand. */
bool engine_set_breaker(struct engine *engine, const char *subscription, bool open, struct error *err);

/* For commands, on an engine that has no apps: checks the subscription's settings against the open cases on
 * the broker, as is done before it joins. Call it after each turn until it returns true. *refusal is then
 * NULL, or why a sidecar with these settings would not join; it is valid until the next turn. */
bool engine_check_settings(struct engine *engine, const char *subscription, const char **refusal);

/* Calls `visit` once for each subscription. */
void engine_report(struct engine *engine, void (*visit)(void *ctx, const struct subscription_report *report),
                   void *ctx);
struct buffer_report engine_buffer(const struct engine *engine);

/* Calls `visit` for what is remembered of the message, oldest first: among the last 16,384 events. */
void engine_history(struct engine *engine, struct span id,
                    void (*visit)(void *ctx, const struct history_event *event), void *ctx);

#endif
