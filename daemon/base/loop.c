#include "base/loop.h"

#include "base/log.h"
#include "base/memory.h"

#include <event2/dns.h>
#include <event2/event.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>

enum { LONG_TURN_MS = 200 };

static void on_libevent_log(int severity, const char *text)
{
    log_at(severity >= EVENT_LOG_ERR ? LEVEL_ERROR : LEVEL_DEBUG, "libevent", log_str("detail", text));
}

static void on_alarm(evutil_socket_t fd, short what, void *ctx)
{
    struct loop *loop = ctx;
    loop->alarm_ms = CLOCK_NEVER;
}

struct loop *loop_new(void)
{
    (void)signal(SIGPIPE, SIG_IGN);
    event_set_log_callback(on_libevent_log);
    struct loop *loop = xcalloc(1, sizeof *loop);
    struct event_config *config = event_config_new();
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK);
    loop->base = event_base_new_with_config(config);
    event_config_free(config);
    if (!loop->base) {
        log_error("cannot start the event loop");
        exit(EXIT_FAILURE);
    }
    clock_init(&loop->clock, 0, 0);
    loop->clock.stale = true;
    loop->alarm = evtimer_new(loop->base, on_alarm, loop);
    loop->alarm_ms = CLOCK_NEVER;
    return loop;
}

void loop_free(struct loop *loop)
{
    if (!loop)
        return;
    event_free(loop->alarm);
    event_base_loop(loop->base, EVLOOP_NONBLOCK); /* libevent frees some objects in deferred callbacks */
    if (loop->dns)
        evdns_base_free(loop->dns, 0);
    event_base_free(loop->base);
    free(loop);
}

struct evdns_base *loop_dns(struct loop *loop)
{
    if (!loop->dns) {
        loop->dns = evdns_base_new(loop->base, EVDNS_BASE_DISABLE_WHEN_INACTIVE);
        evdns_base_resolv_conf_parse(loop->dns, DNS_OPTIONS_ALL, "/etc/resolv.conf");
    }
    return loop->dns;
}

/* Sees to it that the coming wait ends in time for the next timer. False if there is no time to wait. */
static bool prepare_sleep(struct loop *loop)
{
    int64_t now_us = clock_now_us(&loop->clock);
    int64_t next_ms = clock_next_ms(&loop->clock);
    if (now_us < loop->poll_until_us || next_ms <= now_us / 1000)
        return false;
    if (next_ms < loop->alarm_ms) {
        int64_t delay_us = next_ms * 1000 - now_us;
        evtimer_add(loop->alarm, (&(struct timeval){delay_us / 1000000, delay_us % 1000000}));
        loop->alarm_ms = next_ms;
    }
    return true;
}

static void handle_events(struct loop *loop, int flags)
{
    loop->clock.stale = true;
    event_base_loop(loop->base, flags);
    loop->clock.stale = true;
}

void loop_turn(struct loop *loop)
{
    int flags = prepare_sleep(loop) ? EVLOOP_ONCE | EVLOOP_NO_EXIT_ON_EMPTY : EVLOOP_ONCE | EVLOOP_NONBLOCK;
    int64_t began_ms = clock_now_ms(&loop->clock);
    loop->turn++;
    /* The kernel often wakes the process that we are polling for on our own core. */
    if (clock_now_us(&loop->clock) < loop->poll_until_us)
        sched_yield();
    handle_events(loop, flags);
    /* A process that was frozen wakes with no events. An ack that came meanwhile goes before its deadline. */
    if (clock_now_ms(&loop->clock) - began_ms > LONG_TURN_MS)
        handle_events(loop, EVLOOP_ONCE | EVLOOP_NONBLOCK);
    clock_run(&loop->clock);
}

static void on_timeout(void *ctx)
{
    *(bool *)ctx = true;
}

bool loop_until(struct loop *loop, const bool *done, int64_t timeout_ms)
{
    bool late = false;
    struct timer timeout;
    timer_init(&timeout, &loop->clock, on_timeout, &late);
    loop->clock.stale = true;
    if (timeout_ms != CLOCK_NEVER)
        timer_after(&timeout, timeout_ms);
    while (!*done && !late)
        loop_turn(loop);
    timer_stop(&timeout);
    return *done;
}
