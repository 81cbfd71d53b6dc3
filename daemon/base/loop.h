/* The event loop: libevent for sockets and signals, and a clock for timers and tasks.
 * A turn handles the sockets that are ready, then the timers that are due, then the tasks. */
#ifndef MQS_BASE_LOOP_H
#define MQS_BASE_LOOP_H

#include "base/clock.h"

struct event;
struct event_base;
struct evdns_base;

struct loop {
    struct event_base *base;
    struct clock clock;
    uint64_t turn;         /* counts them */
    int64_t poll_until_us; /* until then, look for events without sleeping */
    struct evdns_base *dns;
    struct event *alarm;
    int64_t alarm_ms;
};

/* Also makes the process ignore SIGPIPE. */
struct loop *loop_new(void);
void loop_free(struct loop *loop);

/* The resolver, set up from /etc/resolv.conf and /etc/hosts on first use. */
struct evdns_base *loop_dns(struct loop *loop);

/* Waits for something to happen, and handles it. */
void loop_turn(struct loop *loop);

/* Turns until *done is true. False if timeout_ms passed first; CLOCK_NEVER means no limit. */
bool loop_until(struct loop *loop, const bool *done, int64_t timeout_ms);

#endif
