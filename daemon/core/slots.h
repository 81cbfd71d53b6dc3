/* Inside the core: an app, and the slots in which it works.
 *
 * A cancelled delivery keeps its slot until it is answered or, for an app that does not answer those, until
 * the app has read the Cancel. So an app that never acks one message gets the next, and a frozen one gets
 * nothing. */
#ifndef MQS_CORE_SLOTS_H
#define MQS_CORE_SLOTS_H

#include "core/app.h"

struct subscription;
TAILQ_HEAD(delivery_list, delivery);

enum app_state {
    APP_REPORTING, /* it is sending Running frames, and has no slots yet */
    APP_ACTIVE,
    APP_STUCK, /* cancelled deliveries fill its slots, so it does not keep the sidecar in the group */
};

struct app {
    struct subscription *sub;
    const struct app_link *link;
    void *ctx;
    char *name;
    int64_t pid;
    int64_t told_deadline_ms; /* when it subscribed, so what it expects of an Extend */
    size_t capacity;
    size_t live;                    /* deliveries */
    size_t running;                 /* cancelled ones that keep their slots */
    struct delivery_list cancelled; /* all whose answer could still come, oldest first */
    size_t cancelled_count;
    uint64_t stalled_until_mark; /* it has let a delivery lie unread past its deadline; else 0 */
    int64_t stuck_since_ms;
    enum app_state state;
    bool answers_cancelled, reports_running, draining, drained, congested;
    bool isolated; /* it has a suspect */
    bool is_free;
    TAILQ_ENTRY(app) link_all, link_free;
};

/* After any change to the counts or flags. */
void app_review(struct app *app);

/* Whether it could take work now if it had a free slot. */
static inline bool app_is_willing(const struct app *app)
{
    return !app->draining && !app->stalled_until_mark && app->capacity > app->running;
}

/* Frees the slots whose Cancel has been read, and closes or sets aside apps that are stuck. */
void apps_check(struct subscription *sub);

/* Sends the app an Error, and forgets it. Its live deliveries are treated as if it had died. */
void app_close(struct app *app, const char *why, bool retryable);

/* Forgets an app that has no live delivery, without a word to it. */
void app_free(struct app *app);

#endif
