#include "unit/unit.h"

#include "base/loop.h"

#include <event2/event.h>
#include <poll.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

static int ends[2];
static bool was_read, is_due;

/* To the loop this is SIGSTOP and SIGCONT: its wait is interrupted, with input and much time gone by. */
static void freeze(int number)
{
    if (write(ends[1], "x", 1) == 1)
        poll(NULL, 0, 1200);
}

static void on_readable(evutil_socket_t fd, short what, void *ctx)
{
    was_read = true;
}

static void on_deadline(void *ctx)
{
    is_due = true;
    ck_assert(was_read);
}

START_TEST(input_that_came_during_a_freeze_is_read_before_timers_fire)
{
    struct loop *loop = loop_new();
    struct timer deadline;
    ck_assert_int_eq(pipe(ends), 0);
    struct event *readable = event_new(loop->base, ends[0], EV_READ, on_readable, NULL);
    event_add(readable, NULL);
    timer_init(&deadline, &loop->clock, on_deadline, NULL);
    timer_after(&deadline, 1000);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = freeze}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 100000}}, NULL);
    loop_until(loop, &is_due, CLOCK_NEVER);
    event_free(readable);
    loop_free(loop);
}
END_TEST

UNIT_MAIN("loop", input_that_came_during_a_freeze_is_read_before_timers_fire)
