#include "cli/remote/errand.h"

#include "base/memory.h"

enum {
    RUNNERS = 16,
    READ_COUNT = 1024,
    WRITE_COUNT = 1024,
    WRITE_BYTES = 400 << 10,
    WRITE_OVERHEAD_BYTES = 128, /* allowed for the broker's framing of each message */
    RETRY_MS = 250,
    PATIENCE_MS = 3000,
    /* A queue's reported end lags confirmed writes, so reading goes on until a read is empty. On a busy queue
     * none may be, so it goes on for this long at most. */
    END_LAG_MS = 100,
};

struct run {
    struct remote *remote;
    struct errand *next, *end;
    bool failed;
};

/* Takes errands from the run, one after another. */
struct runner {
    struct run *run;
    struct errand *errand; /* NULL when idle */
    struct request request;
    struct timer retry;
    int64_t progress_ms;
    int64_t at_end_ms; /* when reading first reached the reported end */
    size_t in_hand;    /* messages written or read by the present request */
};

static size_t next_write_count(const struct errand *errand)
{
    size_t count = 0, bytes = 0;
    while (errand->written + count < errand->count && count < WRITE_COUNT) {
        bytes += message_copy_bytes(&errand->messages[errand->written + count]) + WRITE_OVERHEAD_BYTES;
        if (count && bytes > WRITE_BYTES)
            break;
        count++;
    }
    return count;
}

static void ask(void *ctx)
{
    struct runner *runner = ctx;
    const struct errand *errand = runner->errand;
    struct broker *broker = runner->run->remote->broker;
    const char *group = errand->group ? errand->group : runner->run->remote->group;
    struct request *request = &runner->request;
    switch (errand->kind) {
    case ERRAND_FIND:
        broker->ops->find_offset(broker, errand->place, errand->position, request);
        break;
    case ERRAND_GET_COMMIT:
        broker->ops->get_commit(broker, NULL, group, errand->place, request);
        break;
    case ERRAND_COMMIT:
        broker->ops->commit(broker, NULL, group, errand->place, errand->offset, request);
        break;
    case ERRAND_READ: {
        int64_t wanted = errand->stop - errand->offset;
        broker->ops->read(broker, group, errand->place, errand->offset,
                          wanted < READ_COUNT ? (size_t)wanted : READ_COUNT, request);
        break;
    }
    case ERRAND_WRITE:
        runner->in_hand = next_write_count(errand);
        broker->ops->write(broker, errand->place, errand->messages + errand->written, runner->in_hand,
                           request);
        break;
    }
}

static bool has_work(const struct errand *errand)
{
    if (errand->kind == ERRAND_READ)
        return errand->offset < errand->stop;
    return errand->kind != ERRAND_WRITE || errand->written < errand->count;
}

static void take_next(struct runner *runner)
{
    struct run *run = runner->run;
    while (run->next < run->end && !has_work(run->next))
        run->next++;
    runner->errand = run->next < run->end && !run->failed ? run->next++ : NULL;
    runner->progress_ms = clock_now_ms(runner->retry.clock);
    runner->at_end_ms = 0;
    if (runner->errand)
        ask(runner);
}

static void on_message(void *ctx, const struct message *message)
{
    struct runner *runner = ctx;
    struct errand *errand = runner->errand;
    if (runner->run->failed || message->offset < errand->offset || message->offset >= errand->stop)
        return;
    runner->run->failed = errand->on_message && !errand->on_message(errand, message);
    errand->offset = message->offset + 1;
    runner->in_hand++;
}

/* Whether there is more to read. */
static bool take_read(struct runner *runner, const struct broker_reply *reply)
{
    struct errand *errand = runner->errand;
    bool moved = runner->in_hand || reply->offset > errand->offset;
    runner->in_hand = 0;
    if (reply->offset > errand->offset)
        errand->offset = reply->offset < errand->stop ? reply->offset : errand->stop;
    if (!runner->at_end_ms && errand->offset >= reply->end_offset)
        runner->at_end_ms = runner->progress_ms;
    return moved && has_work(errand) &&
           (errand->offset < reply->end_offset || runner->progress_ms < runner->at_end_ms + END_LAG_MS) &&
           (!runner->at_end_ms || runner->progress_ms < runner->at_end_ms + PATIENCE_MS);
}

/* Whether there is more to ask. */
static bool take_reply(struct runner *runner, const struct broker_reply *reply)
{
    struct errand *errand = runner->errand;
    if (errand->kind == ERRAND_READ)
        return take_read(runner, reply);
    if (errand->kind == ERRAND_WRITE) {
        if (errand->offsets)
            memcpy(errand->offsets + errand->written, reply->offsets,
                   runner->in_hand * sizeof *reply->offsets);
        errand->written += runner->in_hand;
        runner->in_hand = 0;
        return has_work(errand);
    }
    if (errand->kind != ERRAND_COMMIT)
        errand->offset = reply->offset;
    return false;
}

static void fail(struct runner *runner, const struct broker_reply *reply)
{
    static const char *const verbs[] = {"look up", "read the group's offset in", "commit", "read",
                                        "write to"};
    const struct errand *errand = runner->errand;
    struct run *run = runner->run;
    if (!run->failed) {
        run->remote->status = reply->status;
        error_set(&run->remote->err, "cannot %s queue %s of %s: %s", verbs[errand->kind], errand->place.queue,
                  errand->place.topic, reply->error);
    }
    run->failed = true;
    runner->errand = NULL;
}

static void on_done(void *ctx, const struct broker_reply *reply)
{
    struct runner *runner = ctx;
    int64_t now_ms = clock_now_ms(runner->retry.clock);
    if (reply->status == BROKER_OK) {
        runner->progress_ms = now_ms;
        if (take_reply(runner, reply) && !runner->run->failed)
            ask(runner);
        else
            take_next(runner);
    } else if (reply->status == BROKER_FAILED && runner->errand->kind != ERRAND_WRITE &&
               now_ms < runner->progress_ms + PATIENCE_MS) {
        timer_after(&runner->retry, RETRY_MS);
    } else {
        fail(runner, reply);
    }
}

static bool must_wait(const struct run *run, const struct runner *runners)
{
    for (size_t i = 0; i < RUNNERS; i++)
        if (runners[i].errand && (!run->failed || runners[i].errand->kind == ERRAND_WRITE))
            return true;
    return false;
}

bool errands_run(struct remote *remote, struct errand *errands, size_t count)
{
    if (!count)
        return true;
    struct run run = {remote, errands, errands + count};
    struct runner runners[RUNNERS];
    remote->status = BROKER_FAILED;
    remote->loop->clock.stale = true;
    for (struct runner *runner = runners; runner < runners + RUNNERS; runner++) {
        *runner = (struct runner){.run = &run, .request = {on_done, on_message, runner}};
        timer_init(&runner->retry, &remote->loop->clock, ask, runner);
        take_next(runner);
    }
    while (must_wait(&run, runners) && !remote->stopped)
        loop_turn(remote->loop);
    for (size_t i = 0; i < RUNNERS; i++) {
        broker_cancel(&runners[i].request);
        timer_stop(&runners[i].retry);
    }
    return remote->stopped ? error_set(&remote->err, "interrupted") : !run.failed;
}

struct errand *errands_for_queues(const struct queue_list *list, struct errand model)
{
    struct errand *errands = xcalloc(list->count, sizeof *errands);
    for (size_t i = 0; i < list->count; i++) {
        errands[i] = model;
        errands[i].place.queue = list->queues[i].name;
    }
    return errands;
}

int64_t *errands_offsets(struct remote *remote, const struct queue_list *list, struct errand model)
{
    struct errand *errands = errands_for_queues(list, model);
    int64_t *offsets =
        errands_run(remote, errands, list->count) ? xcalloc(list->count, sizeof *offsets) : NULL;
    for (size_t i = 0; offsets && i < list->count; i++)
        offsets[i] = errands[i].offset;
    free(errands);
    return offsets;
}

int64_t *errands_find(struct remote *remote, const char *topic, const struct queue_list *list,
                      struct position position)
{
    return errands_offsets(remote, list,
                           (struct errand){.kind = ERRAND_FIND, .place.topic = topic, .position = position});
}
