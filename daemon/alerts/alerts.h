/* Tells people what the core has noticed, through each [alert] section's webhook.
 *
 * Nothing here waits or grows: a burst, or whatever piles up behind a slow or dead webhook, becomes one
 * digest of counts and a few examples. A failed post is tried again. Cases that need a person are recalled
 * until they close. */
#ifndef MQS_ALERTS_ALERTS_H
#define MQS_ALERTS_ALERTS_H

#include "base/loop.h"
#include "core/report.h"

struct alerts;

/* Keeps no pointer to its arguments but the loop. */
struct alerts *alerts_new(struct loop *loop, const struct config *config, const char *client_id);

/* Puts new settings in force. A webhook that keeps its name keeps what it has yet to send. */
void alerts_configure(struct alerts *alerts, const struct config *config);

/* Cheap, and does no I/O. */
void alerts_notice(struct alerts *alerts, const struct notice *notice);

/* At exit, from outside the loop: turns it until what is waiting has had one try, or the time is up. */
void alerts_flush(struct alerts *alerts, int64_t timeout_ms);

/* Accepts NULL. */
void alerts_free(struct alerts *alerts);

struct alert_report {
    const char *name;
    uint64_t sent, failed; /* posts; these only rise */
    uint64_t waiting;      /* notices that no post has delivered yet */
    const char *error;     /* why the last post failed; NULL if it did not */
};

/* Calls `visit` once for each webhook. The report is borrowed until it returns. */
void alerts_report(const struct alerts *alerts, void (*visit)(void *ctx, const struct alert_report *report),
                   void *ctx);

#endif
