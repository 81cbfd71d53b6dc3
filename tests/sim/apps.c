/* Simulated apps: a process that connects, runs handlers with the habits of their messages, and starts again
 * when its connection ends. It is like the client libraries, whose handlers outlive a connection and are
 * reported on the next; like an older library, which reports nothing; or a simple loop that reads only when
 * it is idle. */
#include "sim/world.h"

#include <inttypes.h>
#include <stdlib.h>

/* The messages of a delivery, and the connection that it came on. */
struct batch {
    int64_t connection;
    size_t queue, count;
    enum key_setting key_setting;
    uint8_t offsets[MAX_BATCH];
};
static_assert(MAX_MESSAGES <= UINT8_MAX + 1);

struct frame {
    TAILQ_ENTRY(frame) link;
    enum { DELIVERY, CANCEL, DRAINED, ANSWER, EXTEND, RUNNING, CAPACITY, DRAIN, UNCONGEST, HANG_UP } kind;
    uint64_t mark;
    struct answer answer; /* its token serves all kinds, and its position is a capacity */
    enum habit habit;     /* of the first bad message, whose place in the batch is answer.position */
    int64_t allowed_ms, deadline_ms;
    struct batch batch;
};
TAILQ_HEAD(frames, frame);

struct job {
    TAILQ_ENTRY(job) link;
    struct app_process *process;
    struct answer answer;
    enum habit habit;
    struct batch batch;
    int extensions;
    int64_t allowed_ms; /* from its delivery to its first deadline */
    struct timer timer;
};

struct app_process {
    struct consumer *consumer;
    struct sidecar *sidecar;
    struct world *world;
    int64_t number;  /* of its connection; 0 while it has none */
    struct app *app; /* the core's handle, which lasts until the core has heard of the end */
    int64_t pid;
    enum app_kind kind;
    uint32_t slots; /* 0 once the app's end of the connection is closed */
    struct app_terms terms;
    struct frames inbox, outbox;
    uint64_t sent_mark, read_mark;
    uint64_t newest_token, cancelled_token;
    TAILQ_HEAD(, job) jobs;
    int64_t frozen_until;
    struct timer connect_timer, read_timer, outbox_timer;
};

static void emit(struct app_process *process, enum event_kind kind, uint64_t token, struct event event)
{
    event.kind = kind;
    event.app = event.app ? event.app : process->number;
    event.token = (int64_t)(token % 1000000); /* shorter to read */
    group_emit(process->consumer->group, event);
}

static void drop_frames(struct frames *frames)
{
    struct frame *frame, *next;
    TAILQ_FOREACH_SAFE (frame, frames, link, next)
        free(frame);
    TAILQ_INIT(frames);
}

static struct frame *add_frame(struct frames *frames, struct frame contents)
{
    struct frame *frame = xmalloc(sizeof *frame);
    *frame = contents;
    TAILQ_INSERT_TAIL(frames, frame, link);
    return frame;
}

static void end_job(struct job *job)
{
    timer_stop(&job->timer);
    TAILQ_REMOVE(&job->process->jobs, job, link);
    free(job);
}

static void end_job_unanswered(struct job *job)
{
    emit(job->process, EVENT_EXIT, job->answer.token, (struct event){.app = job->batch.connection});
    end_job(job);
}

static void exit_process(struct app_process *process)
{
    struct job *job, *next;
    TAILQ_FOREACH_SAFE (job, &process->jobs, link, next)
        end_job_unanswered(job);
    process->pid = process->frozen_until = 0;
}

static void close_connection(struct app_process *process)
{
    if (process->kind != APP_REPORTS_RUNNING)
        exit_process(process);
    drop_frames(&process->inbox);
    timer_stop(&process->read_timer);
    process->slots = 0;
}

/* The core's handle is dead. */
static void disconnect(struct app_process *process)
{
    struct world *world = process->world;
    emit(process, EVENT_HANG_UP, 0, (struct event){0});
    close_connection(process);
    drop_frames(&process->outbox);
    timer_stop(&process->outbox_timer);
    process->app = NULL;
    process->number = 0;
    timer_after(&process->connect_timer, world->calm ? 100 : RANDOM_OF(world, 1, 100, 100, 1500, 8000));
}

/* From the app to the core ------------------------------------------------------------------------------- */

static void send_frame(struct app_process *process, struct frame frame)
{
    add_frame(&process->outbox, frame);
    if (!timer_is_set(&process->outbox_timer))
        timer_after(&process->outbox_timer, random_in(process->world, 0, 2));
}

static void hand_answer_to_core(struct app_process *process, const struct frame *frame)
{
    enum plant plant = process->world->plant;
    struct answer answer = frame->answer;
    if (frame->batch.connection)
        emit(process, EVENT_HEARD, answer.token, (struct event){.app = frame->batch.connection});
    if (answer.token == process->cancelled_token && plant == PLANT_STALE_ACK)
        answer.token = process->newest_token;
    else if (answer.token == process->cancelled_token && plant == PLANT_LATE_ACK_IGNORED)
        answer.kind = ANSWER_FAILED;
    app_answer(process->app, &answer);
}

static void report_running(struct app_process *process, const struct frame *frame)
{
    const struct batch *batch = &frame->batch;
    struct feed *feed = process->consumer->feed;
    emit(process, EVENT_REPORT, frame->answer.token,
         (struct event){
             .sidecar = process->sidecar->number, .app = batch->connection, .count = process->number});
    for (size_t i = 0; i < batch->count && process->world->plant != PLANT_REPORT_IGNORED; i++) {
        const struct produced_message *produced = &feed->messages[batch->queue][batch->offsets[i]];
        char key[NAME_BYTES];
        struct running_message message = {frame->answer.token, feed_place(feed, TOPIC_SOURCE, batch->queue),
                                          batch->offsets[i], span_of(produced->id),
                                          scenario_format_key(key, produced->key, batch->key_setting)};
        struct error err;
        if (!app_report_running(process->app, &message, &err))
            world_fail(process->world, "app_report_running failed: %s", err.text);
    }
}

/* It is worth the deadline in force, or the one that the app was told, whichever is longer. */
static void extend(struct app_process *process, uint64_t token)
{
    int64_t ms = consumer_deadline_ms(process->consumer);
    if (ms < process->terms.ack_deadline_ms)
        ms = process->terms.ack_deadline_ms;
    emit(process, EVENT_EXTEND, token, (struct event){.until = world_now(process->world) + ms});
    app_extend(process->app, token);
}

static void on_outbox(void *ctx)
{
    struct app_process *process = ctx;
    while (!TAILQ_EMPTY(&process->outbox) && !process->sidecar->dead) {
        struct frame *first = TAILQ_FIRST(&process->outbox), frame = *first;
        TAILQ_REMOVE(&process->outbox, first, link);
        free(first);
        if (frame.kind == ANSWER) {
            hand_answer_to_core(process, &frame);
        } else if (frame.kind == RUNNING) {
            report_running(process, &frame);
        } else if (frame.kind == EXTEND) {
            extend(process, frame.answer.token);
        } else if (frame.kind == CAPACITY) {
            app_set_capacity(process->app, frame.answer.position);
        } else if (frame.kind == UNCONGEST) {
            app_set_congested(process->app, false);
        } else if (frame.kind == DRAIN) {
            app_drain(process->app);
        } else {
            emit(process, EVENT_HANG_UP, 0, (struct event){0});
            app_gone(process->app, "it closed the connection");
            disconnect(process);
        }
    }
}

void process_break_connection(struct app_process *process)
{
    if (!process || !process->slots)
        return;
    world_note(process->world, "app %" PRId64 " closes its connection", process->number);
    close_connection(process);
    send_frame(process, (struct frame){.kind = HANG_UP});
}

void process_kill(struct app_process *process)
{
    if (!process || !process->pid)
        return;
    world_note(process->world, "process %" PRId64 " exits", process->pid);
    exit_process(process);
    process_break_connection(process);
}

/* Handlers -------------------------------------------------------------------------------------------- */

static bool is_frozen(struct app_process *process, struct timer *retry)
{
    int64_t left_ms = process->frozen_until - world_now(process->world);
    if (left_ms > 0)
        timer_after(retry, left_ms);
    return left_ms > 0;
}

static void on_job_due(void *ctx)
{
    struct job *job = ctx;
    struct app_process *process = job->process;
    if (is_frozen(process, &job->timer))
        return;
    if (job->habit == HABIT_KILLS) {
        process_kill(process);
    } else if (job->extensions-- > 0) {
        if (process->slots && job->batch.connection == process->number)
            send_frame(process, (struct frame){.kind = EXTEND, .answer = job->answer});
        timer_after(&job->timer, job->allowed_ms / 2);
    } else if (!process->slots) {
        end_job_unanswered(job);
    } else {
        emit(process, EVENT_ANSWER, job->answer.token,
             (struct event){
                 .app = job->batch.connection, .what = job->answer.kind, .count = job->answer.position});
        send_frame(process, (struct frame){.kind = ANSWER, .answer = job->answer, .batch = job->batch});
        end_job(job);
        timer_after(&process->read_timer, 0);
    }
}

/* How long a handler runs on after its deadline or its Cancel. */
static int64_t choose_overrun_ms(const struct feed *feed)
{
    return random_in(feed->world, 0, RANDOM_OF(feed->world, 6, 100, 3000, feed->profile.max_overrun_ms));
}

/* Sets the job's answer, and returns how long it takes. */
static int64_t plan_job(struct world *world, struct job *job, const struct frame *delivery)
{
    const struct feed *feed = job->process->consumer->feed;
    int64_t usual_ms = random_in(world, 0, feed->profile.handler_ms);
    bool is_outage = world_now(world) < feed->outage_until;
    job->allowed_ms = delivery->allowed_ms;
    job->habit = world->calm ? HABIT_GOOD : is_outage ? feed->outage : delivery->habit;
    if (job->habit == HABIT_FLAKY && random_percent(world, 50))
        job->habit = HABIT_GOOD;
    if (job->habit == HABIT_GOOD && is_outage)
        job->answer.kind = ANSWER_UNAVAILABLE;
    if (job->habit == HABIT_FLAKY || job->habit == HABIT_FAILS || job->habit == HABIT_REJECTED) {
        job->answer.kind = job->habit == HABIT_REJECTED ? ANSWER_REJECT : ANSWER_FAILED;
        job->answer.position = random_percent(world, 50) && !is_outage ? delivery->answer.position : 0;
        job->answer.delay_ms = (uint32_t)RANDOM_OF(world, 0, 0, 0, 1, 700);
    }
    if (job->habit == HABIT_EXTENDS)
        job->extensions = (int)random_in(world, 1, 3);
    if (job->habit == HABIT_SLOW) {
        job->answer.kind = random_percent(world, 20) ? ANSWER_FAILED : ANSWER_ACK;
        return job->allowed_ms - 3 + choose_overrun_ms(feed);
    }
    return job->habit == HABIT_HANGS ? CLOCK_NEVER : usual_ms;
}

static void start_job(struct app_process *process, const struct frame *delivery)
{
    struct world *world = process->world;
    struct job *job = xmalloc(sizeof *job);
    *job = (struct job){.process = process,
                        .answer = {delivery->answer.token, .reason = SPAN("as simulated")},
                        .batch = delivery->batch};
    timer_init(&job->timer, &world->clock, on_job_due, job);
    TAILQ_INSERT_TAIL(&process->jobs, job, link);
    bool is_skipped = world_now(world) >= delivery->deadline_ms || (!world->calm && random_percent(world, 1));
    emit(process, EVENT_READ, job->answer.token, (struct event){.what = process->kind, .late = is_skipped});
    int64_t takes_ms = 0;
    if (is_skipped)
        job->answer.kind = ANSWER_NOT_STARTED;
    else
        takes_ms = plan_job(world, job, delivery);
    if (takes_ms != CLOCK_NEVER)
        timer_after(&job->timer, takes_ms);
    else if (process->kind == APP_SIMPLE && random_percent(world, 70))
        end_job_unanswered(job);
}

static void interrupt(struct job *job)
{
    job->answer.kind = ANSWER_FAILED;
    timer_after(&job->timer, choose_overrun_ms(job->process->consumer->feed));
}

static void on_readable(void *ctx)
{
    struct app_process *process = ctx;
    if (is_frozen(process, &process->read_timer))
        return;
    while (!TAILQ_EMPTY(&process->inbox) && (process->kind != APP_SIMPLE || TAILQ_EMPTY(&process->jobs))) {
        struct frame *first = TAILQ_FIRST(&process->inbox), frame = *first;
        TAILQ_REMOVE(&process->inbox, first, link);
        free(first);
        process->read_mark = frame.mark;
        if (frame.kind == DELIVERY)
            start_job(process, &frame);
        if (frame.kind == DRAINED)
            process_kill(process);
        struct job *job;
        TAILQ_FOREACH (job, &process->jobs, link)
            if (frame.kind == CANCEL && job->answer.token == frame.answer.token &&
                job->habit == HABIT_HANGS && random_percent(process->world, 70))
                interrupt(job);
    }
}

/* From the core to the app ------------------------------------------------------------------------------- */

static uint64_t receive(struct app_process *process, struct frame frame)
{
    frame.mark = ++process->sent_mark;
    if (process->slots && !process->sidecar->dead) {
        add_frame(&process->inbox, frame);
        if (!timer_is_set(&process->read_timer))
            timer_after(&process->read_timer, random_in(process->world, 0, 2));
    }
    return frame.mark;
}

static uint64_t on_deliver(void *ctx, const struct handover *handover)
{
    struct app_process *process = ctx;
    struct sidecar *sidecar = process->sidecar;
    struct world *world = process->world;
    struct frame frame = {.kind = DELIVERY, .answer.token = handover->token};
    struct batch *batch = &frame.batch;
    *batch = (struct batch){process->number, (size_t)(handover->place.queue[0] - '0')};
    frame.allowed_ms = handover->deadline_unix_ms - clock_unix_ms(&sidecar->clock);
    frame.deadline_ms = world_now(world) + frame.allowed_ms;
    process->newest_token = handover->token;
    struct event event = {.sidecar = sidecar->number,
                          .queue = (int64_t)batch->queue,
                          .epoch = pages_get_epoch(process->consumer, batch->queue, handover->lease_epoch),
                          .until = frame.deadline_ms,
                          .what = consumer_order(process->consumer),
                          .source = 1 + process->consumer->joined_source,
                          .replay = handover->replay};
    for (size_t i = sidecar_may_send(sidecar) ? 0 : handover->count; i < handover->count; i++) {
        const struct message *message = &handover->payloads[i]->message;
        const struct message *source = memory_message(world->cluster, handover->place, message->offset);
        const struct produced_message *produced =
            &process->consumer->feed->messages[batch->queue][message->offset];
        enum key_setting key_setting = scenario_parse_key_setting(handover->payloads[i]->key);
        char key[NAME_BYTES];
        if (!span_equal(span_of(produced->id), message->id) ||
            !span_equal(scenario_format_key(key, produced->key, key_setting),
                        handover->payloads[i]->whole_key) ||
            (source && (source->body.size != message->body.size || !span_equal(source->tag, message->tag))))
            world_fail(world, "offset %" PRId64 " was delivered with other contents", message->offset);
        batch->offsets[batch->count++] = (uint8_t)message->offset;
        batch->key_setting = key_setting ? key_setting : batch->key_setting;
        event.offset = message->offset;
        event.key_setting = key_setting;
        emit(process, EVENT_DELIVER, handover->token, event);
        if (frame.habit == HABIT_GOOD) {
            frame.habit = produced->habit;
            frame.answer.position = (uint32_t)i + 1;
        }
    }
    return receive(process, frame);
}

static uint64_t on_cancel(void *ctx, uint64_t token, const char *reason)
{
    struct app_process *process = ctx;
    process->cancelled_token = token;
    if (sidecar_may_send(process->sidecar) && process->world->plant != PLANT_NO_CANCEL) {
        world_note(process->world, "cancelled: %s", reason);
        emit(process, EVENT_CANCEL, token, (struct event){0});
    }
    if (process->world->plant == PLANT_CANCEL_ENDS_HANDLER && process->slots && !process->sidecar->dead)
        send_frame(process, (struct frame){.kind = ANSWER, .answer = {token, ANSWER_FAILED}});
    return receive(process, (struct frame){.kind = CANCEL, .answer.token = token});
}

static void on_drained(void *ctx)
{
    receive(ctx, (struct frame){.kind = DRAINED});
}

static void on_close(void *ctx, const char *message, bool retryable)
{
    struct app_process *process = ctx;
    world_note(process->world, "app %" PRId64 " is closed: %s", process->number, message);
    disconnect(process);
}

static uint64_t on_read_mark(void *ctx)
{
    struct app_process *process = ctx;
    return process->world->plant == PLANT_BLAME_UNREAD ? process->sent_mark : process->read_mark;
}

static const struct app_link link_to_app = {on_deliver, on_cancel, on_drained, on_close, on_read_mark};

/* The process ----------------------------------------------------------------------------------------- */

static void on_connect(void *ctx)
{
    struct app_process *process = ctx;
    struct world *world = process->world;
    if (is_frozen(process, &process->connect_timer))
        return;
    if (!process->pid) {
        process->pid = ++world->process_serial;
        process->kind = random_percent(world, 60)
                            ? APP_REPORTS_RUNNING
                            : (enum app_kind)RANDOM_OF(world, APP_SIMPLE, APP_SIMPLE, APP_ANSWERS_CANCELLED);
    }
    struct app_hello hello = {
        process->consumer->feed->name,       "simulated", process->pid, 1, process->kind != APP_SIMPLE,
        process->kind == APP_REPORTS_RUNNING};
    if (process->kind != APP_SIMPLE)
        hello.concurrency = (uint32_t)RANDOM_OF(world, 1, 2, 4, 16);
    struct error err;
    seam_enter(process->sidecar);
    if (sidecar_is_awake(process->sidecar))
        process->app =
            app_subscribe(process->sidecar->engine, &hello, &link_to_app, process, &process->terms, &err);
    if (!process->app) {
        timer_after(&process->connect_timer, random_in(world, 200, 1000));
        return;
    }
    process->number = ++world->app_serial;
    process->slots = hello.concurrency;
    process->sent_mark = process->read_mark = 0;
    static const char *const kind_names[] = {"simple", "older library", "library"};
    world_note(world, "app %" PRId64 " (process %" PRId64 ", %s, %u slots) connects to sidecar %" PRId64,
               process->number, process->pid, kind_names[process->kind], process->slots,
               process->sidecar->number);
    struct job *job;
    TAILQ_FOREACH (job, &process->jobs, link)
        send_frame(process, (struct frame){.kind = RUNNING, .answer = job->answer, .batch = job->batch});
    if (hello.reports_running)
        send_frame(process, (struct frame){.kind = CAPACITY, .answer.position = process->slots});
}

struct app_process *process_new(struct consumer *consumer)
{
    struct sidecar *sidecar = consumer->sidecar;
    struct app_process *process = xmalloc(sizeof *process);
    *process = (struct app_process){.consumer = consumer, .sidecar = sidecar, .world = sidecar->world};
    TAILQ_INIT(&process->inbox);
    TAILQ_INIT(&process->outbox);
    TAILQ_INIT(&process->jobs);
    timer_init(&process->connect_timer, &process->world->clock, on_connect, process);
    timer_init(&process->read_timer, &process->world->clock, on_readable, process);
    timer_init(&process->outbox_timer, &sidecar->clock, on_outbox, process);
    timer_after(&process->connect_timer, random_in(process->world, 1, 500));
    return process;
}

void process_free(struct app_process *process)
{
    if (!process)
        return;
    exit_process(process);
    timer_stop(&process->connect_timer);
    free(process);
}

void process_orphan(struct app_process *process)
{
    if (process && process->app)
        disconnect(process);
}

void process_freeze(struct app_process *process, int64_t ms)
{
    if (!process || !process->slots)
        return;
    world_note(process->world, "app %" PRId64 " freezes for %" PRId64 " ms", process->number, ms);
    process->frozen_until = world_now(process->world) + ms;
}

void process_drain(struct app_process *process)
{
    if (!process || !process->slots)
        return;
    world_note(process->world, "app %" PRId64 " drains", process->number);
    send_frame(process, (struct frame){.kind = DRAIN});
}

void process_resize(struct app_process *process)
{
    if (!process || !process->slots || process->kind == APP_SIMPLE)
        return;
    uint32_t slots = (uint32_t)random_in(process->world, process->world->calm ? 1 : 0, 6);
    world_note(process->world, "app %" PRId64 " asks for %u slots", process->number, slots);
    send_frame(process, (struct frame){.kind = CAPACITY, .answer.position = slots});
}

void process_congest(struct app_process *process)
{
    if (!process || !process->slots)
        return;
    app_set_congested(process->app, true);
    timer_after(&process->outbox_timer, random_in(process->world, 1, 200));
    send_frame(process, (struct frame){.kind = UNCONGEST});
}

void process_recover(struct app_process *process)
{
    if (!process)
        return;
    struct job *job;
    TAILQ_FOREACH (job, &process->jobs, link)
        if (job->habit == HABIT_HANGS)
            interrupt(job);
    process_resize(process);
}
