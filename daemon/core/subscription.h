/* Inside the core: the engine, and one subscription with its apps, its membership of the group, and its
 * queues.
 *
 * Membership follows the app. The sidecar joins when an app subscribes. It leaves at once when the last has
 * drained, and a few seconds after the last has vanished, so that a pod whose app is dead does not sit on
 * queues. */
#ifndef MQS_CORE_SUBSCRIPTION_H
#define MQS_CORE_SUBSCRIPTION_H

#include "core/breaker.h"
#include "core/deadline.h"
#include "core/delivery.h"
#include "core/handlers.h"
#include "core/key_stats.h"
#include "core/late_ack.h"
#include "core/outage.h"
#include "core/pace.h"
#include "core/queue.h"
#include "core/remote_cases.h"
#include "core/source_check.h"
#include "core/start.h"

struct engine {
    struct engine_setup setup;
    int64_t shutdown_timeout_ms;
    TAILQ_HEAD(, subscription) subscriptions;
    struct budget budget;
    struct rationing rationing;
    struct history history;
    size_t copying_bytes; /* on their way to poison topics */
    uint64_t last_token;
    uint64_t random;
    bool stopping;
    int64_t stop_by_ms;
    struct task reap;
};

RB_HEAD(queue_tree, queue);

struct subscription {
    struct engine *engine;
    struct clock *clock;
    const struct subscription_config *config;
    /* With another source: in force once the group has been left. */
    const struct subscription_config *next_config;
    bool removed;
    bool finished; /* removed or stopping, and ready to be freed */
    TAILQ_ENTRY(subscription) link;
    struct task step, dispatch;
    struct timer tick, read_check;

    struct member *member;
    bool leaving, left_asked, left;
    int64_t linger_until_ms;
    struct request topic_check;
    int topics_found;
    int64_t topic_check_ms;
    size_t members, foreign_members;
    char *trouble, *warning;
    struct start start;

    struct source_binding binding;     /* the last that has passed its check */
    struct source_check *check;        /* of `config` */
    struct source_check *reload_check; /* of `next_config`, if that moves the source */
    uint64_t join_round, reload_round; /* of those checks, begun while not a member; or 0 */
    uint64_t logged_refusal;           /* a hash of reload_check's */
    struct layout layout;
    struct remote_cases remote_cases;
    struct poison_case *cases_by_key; /* of all its queues */

    struct queue_tree queues;
    bool paused;
    struct word_list paused_queues;

    TAILQ_HEAD(, app) apps, free_apps;
    struct deliveries deliveries;
    struct lane_list ready, suspects, parked;
    struct deadline deadline;
    struct pace pace, replay_pace;
    struct breaker breaker;
    size_t probes;
    int64_t first_strike_unix_ms; /* of the breaker's episode, or 0 */
    int64_t find_probe_ms;        /* when an entry may next serve as a probe */
    TAILQ_HEAD(, queue) replaying;
    size_t replay_count;
    int64_t replay_rest_until_ms;
    size_t entry_count, held_count;
    struct late_acks late_acks;
    struct handler_sets handler_sets;
    uint64_t instance, report_sequence; /* as in state.proto's Running */

    uint64_t outcomes[OUTCOME_COUNT];
    uint64_t poisoned[REASON_COUNT];
    uint64_t commit_failures, skipped_offsets;
    struct histogram handler_time, delay;
    struct watch watch;
    uint64_t logged_keyless, logged_split;
    struct key_stats keys;
};

/* engine.c */

/* NULL if there is none, or it has been removed. */
struct subscription *engine_find(struct engine *engine, const char *name);
void engine_notify(struct engine *engine, const struct notice *notice);
uint64_t engine_random(struct engine *engine);

/* subscription.c */

struct subscription *subscription_new(struct engine *engine, const struct subscription_config *config);

/* Tells neither the broker nor the apps. */
void subscription_free(struct subscription *sub);

/* NULL removes it. */
void subscription_configure(struct subscription *sub, const struct subscription_config *config);

/* Steps the subscription and its queues, and gives waiting lanes another try. */
void subscription_step_all(struct subscription *sub);

/* An app has vanished, and may be back in a moment. */
void subscription_linger(struct subscription *sub);

struct queue *subscription_queue(struct subscription *sub, struct place place);
struct queue *subscription_first_queue(struct subscription *sub);
struct queue *subscription_next_queue(struct queue *queue);
#define QUEUE_FOREACH(queue, sub) \
    for ((queue) = subscription_first_queue(sub); queue; (queue) = subscription_next_queue(queue))

/* The scope of that topic's pages in the state topic, for free(). */
char *subscription_scope(const struct subscription *sub, const char *topic);

/* Encodes `page` as a page with no tenure, for the scope of `topic`. Release the result with free(). */
struct message *subscription_encode_command(const struct subscription *sub, const char *topic,
                                            State__Page *page);

/* Whether an app is connected that has not drained, and whose slots are not all stuck. */
bool subscription_has_usable_app(const struct subscription *sub);

/* Whether any app could take work if it had a free slot. */
bool subscription_has_capacity(const struct subscription *sub);

/* Members that are not sidecars know nothing of held keys. */
static inline bool subscription_halts(const struct subscription *sub)
{
    return sub->config->after_poison == AFTER_POISON_HALT ||
           (sub->config->after_poison == AFTER_POISON_HOLD_KEY && sub->foreign_members &&
            !sub->config->broadcast);
}

/* Empty if there is no payload, or it has no trace property. */
struct span subscription_trace_id(const struct subscription *sub, const struct payload *payload);

/* membership.c */

/* Joins, releases and leaves, as the apps and the settings now call for. */
void membership_step(struct subscription *sub);

/* Leaves the group, and joins again only if the settings pass their check again. */
void membership_check_again(struct subscription *sub);

/* Drops the queues and the member, without a word to the broker. With no reason, none to the apps either. */
void membership_clear(struct subscription *sub, const char *reason);

void subscription_add_queue(struct subscription *sub, struct queue *queue);
void subscription_drop_queue(struct subscription *sub, struct queue *queue, const char *reason);

#endif
