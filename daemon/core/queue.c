#include "core/queue.h"

#include "core/delivery.h"
#include "core/subscription.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

/* What a release keeps back for its commit and its last page, and the most that it spends on them. */
enum { FINISH_RESERVE_MS = 2000, FINISH_LIMIT_MS = 10000 };

static void on_step(void *ctx);

static void begin(struct queue *queue, bool ignore_checkpoint)
{
    queue->phase = PHASE_STARTING;
    queue->voided = false;
    queue->continuity = LEASE_UNBROKEN;
    queue->offset_state = OFFSET_UNASKED;
    queue->layout_round = queue->check_round = 0;
    queue->watermark = (struct layout_watermark){};
    queue->is_removed = false;
    cases_init(&queue->cases);
    window_init(&queue->window, 0, &(struct legacy){0});
    lanes_init(&queue->lanes, queue->sub->config->order);
    commit_clear(&queue->committer);
    journal_init(queue, ignore_checkpoint);
    copier_init(&queue->copier);
    replays_init(&queue->replays);
    task_soon(&queue->step);
}

static void stop_reading(struct queue *queue)
{
    intake_close(queue);
    loader_clear(queue);
}

/* Its state queue has been cut short, after its ledger had been read in full. */
static bool has_lost_records(const struct queue *queue)
{
    const struct journal *journal = &queue->journal;
    return journal->ignore_checkpoint && journal->owned &&
           (queue->phase != PHASE_STARTING || journal->has_history);
}

static void end(struct queue *queue, const char *reason)
{
    deliveries_cancel(queue, reason);
    broker_cancel(&queue->lookup);
    stop_reading(queue);
    copier_clear(queue);
    replays_clear(queue);
    cases_clear(queue);
    window_clear(queue);
    if (queue->phase == PHASE_RUNNING || queue->phase == PHASE_SEALED)
        remote_cases_add_queue(queue);
    if (has_lost_records(queue))
        case_recovery_save(queue);
    case_recovery_reset(queue, false);
    journal_clear(queue);
    commit_clear(&queue->committer);
    dedupe_forget(queue, CLOCK_NEVER);
}

struct queue *queue_new(struct subscription *sub, struct place place)
{
    struct engine *engine = sub->engine;
    struct queue *queue = xcalloc(1, sizeof *queue);
    queue->sub = sub;
    queue->clock = sub->clock;
    queue->broker = engine->setup.broker;
    queue->budget = &engine->budget;
    queue->place = (struct place){xstrdup(place.topic), xstrdup(place.queue)};
    queue->scope = subscription_scope(sub, place.topic);
    queue->is_source = strcmp(place.topic, sub->config->topic) == 0;
    char *name = queue->is_source ? xstrdup(place.queue) : xprintf("%s:%s", place.topic, place.queue);
    queue->label = history_label(&engine->history, sub->config->name, name);
    queue->name_hash = hash_span(span_of(name));
    free(name);
    queue->watch.moved_ms = clock_now_ms(queue->clock);
    engine->rationing.queue_count++;
    rationing_set_limit(engine);
    task_init(&queue->step, queue->clock, on_step, queue);
    queue_lease_init(queue);
    handlers_attach_queue(queue);
    begin(queue, false);
    return queue;
}

void queue_free(struct queue *queue, const char *reason)
{
    end(queue, reason);
    handlers_detach_queue(queue);
    case_recovery_reset(queue, true);
    key_setting_clear(&queue->key_setting);
    watch_end(queue);
    task_stop(&queue->step);
    timer_stop(&queue->lease_timer);
    queue->sub->engine->rationing.queue_count--;
    rationing_set_limit(queue->sub->engine);
    free((char *)queue->place.topic);
    free((char *)queue->place.queue);
    free(queue->scope);
    free(queue->refusal);
    free(queue->lookup_trouble);
    free(queue);
}

bool queue_is_draining(const struct queue *queue)
{
    return queue->releasing || queue->seeking || queue->lanes.order != queue->sub->config->order ||
           (queue->key_setting.is_outdated && key_setting_can_update(queue));
}

enum wait queue_gate(const struct queue *queue)
{
    if (!queue_has_lease(queue))
        return WAIT_NO_LEASE;
    if (queue->phase == PHASE_STARTING || queue->voided || queue->continuity != LEASE_UNBROKEN ||
        queue->committer.confirmed < 0 ||
        (queue->sub->layout.changed_unix_ms && !remote_cases_are_current(&queue->sub->remote_cases)))
        return WAIT_STARTING;
    if (queue->copier.trouble || journal_trouble(&queue->journal))
        return WAIT_POISON_WRITE;
    if (queue_is_draining(queue))
        return WAIT_RELEASING;
    if (queue->paused || queue->sub->paused)
        return WAIT_PAUSED;
    return clock_now_ms(queue->clock) < queue->quiet_until_ms ? WAIT_QUIET : WAIT_NONE;
}

void queue_void(struct queue *queue, const char *why)
{
    if (!queue->voided)
        log_warning("queue starts again", QUEUE_FIELDS(queue), log_str("cause", why));
    queue->voided = true;
    task_soon(&queue->step);
}

void queue_release(struct queue *queue, int64_t by_ms)
{
    if (!queue->releasing || by_ms < queue->release_deadline_ms)
        queue->release_deadline_ms = by_ms;
    if (!queue->releasing || by_ms < queue->release_by_ms) {
        int64_t left_ms = by_ms - clock_now_ms(queue->clock);
        queue->release_by_ms = by_ms;
        queue->cancel_at_ms = by_ms - (left_ms / 4 < FINISH_RESERVE_MS ? left_ms / 4 : FINISH_RESERVE_MS);
    }
    queue->releasing = true;
    task_soon(&queue->step);
}

void queue_seek(struct queue *queue, struct position position)
{
    if (queue->phase == PHASE_RUNNING && queue->continuity == LEASE_UNBROKEN)
        broker_cancel(&queue->lookup); /* of an earlier seek */
    if (queue->phase ==
        PHASE_DONE) { /* it is waiting for the sidecar's other queues, and still has its lease */
        queue->phase = PHASE_STARTING;
        queue->releasing = false;
        task_soon(&queue->sub->step);
    }
    queue->seeking = !queue->is_removed;
    queue->seek = position;
    task_soon(&queue->step);
}

/* An owner that was lost may be alive and cut off, and then it stops within one lease. Should it
 * die just before that, its last delivery gets no Cancel. */
static int64_t wait_for_last_owner_ms(const struct queue *queue)
{
    const struct handover_note *before = &queue->journal.before;
    int64_t handler_ms = handler_get_presumed_ms(deadline_ceiling_ms(queue->sub->config));
    switch (before->how) {
    case LEFT_CLEANLY:
        return before->wait_ms;
    case LEFT_BY_CRASH:
        return MAX(handler_ms, HANDLER_RECONNECT_MS);
    case LEFT_BY_LOSS:
        return BROKER_LEASE_MS + handler_ms;
    default:
        return 0;
    }
}

/* From the group's earlier poison topic. */
static void inherit_state(struct queue *queue)
{
    struct journal *journal = &queue->journal;
    const struct inherited_state *state =
        source_check_find_inherited_state(queue->sub->check, queue->place.queue);
    if (!state || !queue->is_source)
        return;
    layout_merge(queue->sub, &state->source);
    for (size_t i = 0; i < state->tombstone_count; i++)
        ledger_add_tombstone(&journal->ledger, state->tombstones[i], journal->last_page_offset, 0);
    if (state->tombstone_count)
        tombstone_writer_start_pass(&journal->tombstone_writer);
    journal_charge(queue);
}

static void start_running(struct queue *queue, int64_t now_ms)
{
    struct handover_note *before = &queue->journal.before;
    int64_t other_wait_ms = source_check_get_wait_ms(queue->sub->check, queue->place.queue);
    int64_t wait_ms = MAX(wait_for_last_owner_ms(queue), other_wait_ms);
    if (before->commit != queue->committer.confirmed)
        legacy_clear(&before->legacy);
    queue->phase = PHASE_RUNNING;
    queue->quiet_until_ms = MAX(queue->quiet_until_ms, now_ms + wait_ms);
    queue->journal.alone_from_ms = now_ms + (before->how == LEFT_BY_CRASH ? other_wait_ms : wait_ms);
    window_init(&queue->window, queue->committer.floor, &before->legacy);
    lanes_init(&queue->lanes, queue->sub->config->order);
    queue->other_owner_unix_ms = source_check_get_other_owner_time(queue->sub->check, queue->place.queue);
    inherit_state(queue);
    cases_open(queue);
    key_setting_select(queue);
    if (queue->is_source)
        layout_merge(queue->sub, &queue->journal.ledger.source);
    outage_recall_victims(queue);
    intake_open(queue);
    log_info("queue taken", QUEUE_FIELDS(queue), log_int("offset", queue->window.position),
             log_int("lease_epoch", queue->journal.ledger.epoch),
             log_int("open_entries", (int64_t)queue->journal.ledger.count), log_int("wait_ms", wait_ms));
}

/* For a seek, or a new order or key. Only a seek loses track of what is finished. */
static void read_anew(struct queue *queue)
{
    int64_t from = queue->seeking ? queue->seek.value : window_first_unfinished(&queue->window);
    struct legacy legacy = queue->seeking ? (struct legacy){0} : window_legacy(queue, from);
    stop_reading(queue);
    replays_withdraw_all(queue);
    cases_recall_waiting(queue);
    window_clear(queue);
    if (queue->seeking) {
        log_info("queue moved", QUEUE_FIELDS(queue), log_int("offset", from));
        dedupe_forget(queue, CLOCK_NEVER);
        queue->committer.floor = from;
        queue->committer.doubted = true;
        queue->committer.next_ms = 0;
    }
    queue->seeking = false;
    if (key_setting_can_update(queue))
        key_setting_update(queue);
    window_init(&queue->window, from, &legacy);
    lanes_init(&queue->lanes, queue->sub->config->order);
    intake_open(queue);
    cases_review_all(queue);
}

static void seal(struct queue *queue, int64_t now_ms)
{
    stop_reading(queue);
    copier_clear(queue);
    queue->phase = PHASE_SEALED;
    if (queue->release_by_ms > now_ms + FINISH_LIMIT_MS)
        queue->release_by_ms = now_ms + FINISH_LIMIT_MS;
}

/* A seek or an offset reset that came too late for the drain makes the queue start once more, to commit it.
 */
static bool can_start_for_seek(struct queue *queue, bool clean)
{
    if (!queue->seeking)
        return false;
    if (clean && clock_now_ms(queue->clock) < queue->release_by_ms)
        return true;
    const char *detail =
        "the queue was given up before its seek or offset reset was committed; repeat the command";
    log_error("offset not moved", QUEUE_FIELDS(queue), log_str("detail", detail));
    watch_notify(queue->sub, queue, NOTICE_SEEK_FAILED, detail);
    queue->seeking = false;
    return false;
}

static void finish(struct queue *queue, bool clean)
{
    int64_t target = queue->phase == PHASE_STARTING || queue->seeking ? -1 : commit_target(queue);
    if (target > queue->committer.confirmed)
        log_warning("queue given up with finished messages uncommitted, which will be delivered again",
                    QUEUE_FIELDS(queue), log_int("committed", queue->committer.confirmed),
                    log_int("finished", target));
    else if (queue->phase != PHASE_STARTING)
        log_info("queue released", QUEUE_FIELDS(queue), log_int("offset", queue->committer.confirmed),
                 log_str("clean", clean ? "yes" : "no"));
    end(queue, "its queue was given up");
    begin(queue, false);
    if (!can_start_for_seek(queue, clean))
        queue->phase = PHASE_DONE;
    task_soon(&queue->sub->step);
}

/* Whether the topic's queues and the group's other poison topics have been looked up since the lease was
 * granted. Only then has the last owner stopped opening cases. */
static bool has_passed_checks(struct queue *queue)
{
    struct subscription *sub = queue->sub;
    if (!queue->layout_round) {
        queue->layout_round = rounds_request(&sub->layout.rounds);
        queue->check_round = rounds_request(&sub->check->rounds);
        task_soon(&sub->step);
    }
    return rounds_has_finished(&sub->layout.rounds, queue->layout_round) &&
           rounds_has_finished(&sub->check->rounds, queue->check_round);
}

/* A queue with no pages may be new to the topic, and only other queues' pages can tell. */
static bool knows_layout_history(const struct queue *queue)
{
    return !queue->is_source || queue->journal.ledger.source.layout_id ||
           remote_cases_are_current(&queue->sub->remote_cases);
}

static bool is_removed_from_topic(const struct queue *queue)
{
    return queue->is_source && remote_cases_is_removed(queue->sub, queue->place.queue);
}

/* Its state queue has been cut short, and only this sidecar still has what was recorded there. */
static bool must_restore_state(const struct queue *queue)
{
    return queue->recovery.state == RECOVERY_SAVED || has_lost_records(queue);
}

static void step_starting(struct queue *queue, int64_t now_ms)
{
    const struct journal *journal = &queue->journal;
    const char *conflict = source_check_find_conflict(queue->sub->check, queue->place.queue);
    bool is_failing = journal_trouble(journal) || queue->lookup_trouble || queue->recovery.error || conflict;
    if (queue->releasing && !must_restore_state(queue) &&
        ((!journal->tenure && !queue->seeking) || is_failing)) {
        finish(queue, false);
        return;
    }
    if (!has_passed_checks(queue) || conflict)
        return;
    /* Another group has opened cases since this one passed its check. */
    if (journal->owned && source_has_foreign_entries(&queue->journal.ledger, queue->sub->config)) {
        membership_check_again(queue->sub);
        finish(queue, false);
        return;
    }
    if (queue->is_removed != is_removed_from_topic(queue)) {
        broker_cancel(&queue->lookup);
        trouble_set(&queue->lookup_trouble, NULL);
        queue->is_removed = !queue->is_removed;
        queue->offset_state = OFFSET_UNASKED;
    }
    queue_find_start(queue, now_ms);
    if (journal->owned && queue->offset_state == OFFSET_KNOWN && knows_layout_history(queue) &&
        case_recovery_step(queue, now_ms))
        start_running(queue, now_ms);
}

/* The queue starts again, with or without its source, if the broker assigns it again. */
void queue_check_removal(struct queue *queue)
{
    if (queue->phase != PHASE_RUNNING || queue->releasing ||
        queue->is_removed == is_removed_from_topic(queue))
        return;
    int64_t first = window_first_unfinished(&queue->window);
    if (!queue->is_removed && first < queue->window.end_offset) {
        char *detail = xprintf("the queue was removed from the topic with offsets %" PRId64 " to %" PRId64
                               " not yet handled; add it again to deliver them",
                               first, queue->window.end_offset - 1);
        log_error("messages stranded", QUEUE_FIELDS(queue), log_str("detail", detail));
        watch_notify(queue->sub, queue, NOTICE_OFFSETS_SKIPPED, detail);
        free(detail);
    }
    queue_release(queue, CLOCK_NEVER);
}

static void step_draining(struct queue *queue, int64_t now_ms)
{
    bool is_stored = copier_is_idle(&queue->copier) && journal_is_idle(&queue->journal);
    bool is_overdue = queue->releasing && now_ms >= queue->cancel_at_ms;
    if (is_overdue)
        deliveries_cancel(queue, "its queue is being handed over");
    if (queue->live)
        return;
    if (queue->seeking && queue->seek.kind != POSITION_OFFSET)
        queue_find_seek(queue, now_ms);
    else if (is_stored && (queue->seeking || !queue->releasing))
        read_anew(queue);
    bool is_failing = queue->copier.trouble || journal_trouble(&queue->journal) || queue->lookup_trouble;
    if (queue->releasing && ((is_stored && !queue->seeking) || is_failing || is_overdue))
        seal(queue, now_ms);
}

static void step_running(struct queue *queue, int64_t now_ms)
{
    copier_step(queue, now_ms);
    loader_step(queue, now_ms);
    if (queue->intake.ration.promised)
        intake_refill(queue);
    if (queue_is_draining(queue))
        step_draining(queue, now_ms);
    /* An old commit must not follow an operator's reset. */
    if (queue->phase == PHASE_RUNNING && !queue->seeking)
        commit_step(queue, now_ms, false);
    if (queue->lanes_may_move && queue_gate(queue) == WAIT_NONE) {
        queue->lanes_may_move = false;
        lanes_wake(queue);
    }
}

static void step_sealed(struct queue *queue, int64_t now_ms)
{
    struct journal *journal = &queue->journal;
    if (!journal->ended && journal_is_idle(journal))
        journal_end(queue, commit_target(queue), MAX(queue->quiet_until_ms - now_ms, 0));
    if (!queue->seeking) /* an old commit must not follow an operator's reset */
        commit_step(queue, now_ms, true);
    if ((queue->seeking || commit_is_current(queue)) && journal->ended && !journal->page)
        finish(queue, true);
}

static void step_with_lease(struct queue *queue, int64_t now_ms)
{
    if (queue->phase == PHASE_STARTING)
        step_starting(queue, now_ms);
    if (queue->phase == PHASE_RUNNING)
        queue_check_continuity(queue, now_ms);
    if (queue->phase == PHASE_RUNNING && queue->continuity == LEASE_UNBROKEN)
        step_running(queue, now_ms);
    if (queue->phase == PHASE_SEALED)
        step_sealed(queue, now_ms);
    if (queue->phase != PHASE_DONE)
        journal_write(queue, now_ms);
}

static void on_step(void *ctx)
{
    struct queue *queue = ctx;
    int64_t now_ms = clock_now_ms(queue->clock);
    if (queue->phase == PHASE_DONE)
        return;
    if (!queue_has_lease(queue))
        queue_lapse(queue);
    bool cannot_finish = queue->voided || !queue_has_lease(queue) || now_ms >= queue->release_by_ms ||
                         (queue->phase == PHASE_SEALED && queue->continuity != LEASE_UNBROKEN);
    /* A removed queue has no offset by which to check a lease that has lapsed. */
    cannot_finish |=
        queue->continuity != LEASE_UNBROKEN && !queue->is_removed && is_removed_from_topic(queue);
    if (queue->releasing && must_restore_state(queue)) {
        /* The wait for the missing topic may have used up the limit, so it starts again. */
        int64_t limit_ms = has_lost_records(queue) ? queue->release_deadline_ms : queue->release_by_ms;
        queue->release_by_ms = MIN(limit_ms, now_ms + FINISH_LIMIT_MS);
        cannot_finish = now_ms >= queue->release_by_ms;
    }
    if (queue->releasing && cannot_finish) {
        finish(queue, false);
        return;
    }
    if (queue->voided) {
        bool ignore_checkpoint = queue->journal.ignore_checkpoint;
        end(queue, "its queue has had another owner");
        begin(queue, ignore_checkpoint);
        queue_lapse(queue); /* only a new renewal tells whose it is now */
    }
    journal_follow(queue, now_ms);
    if (queue_has_lease(queue))
        step_with_lease(queue, now_ms);
}

void queue_tick(struct queue *queue, int64_t now_ms)
{
    if (queue->phase == PHASE_RUNNING) {
        intake_tick(queue, now_ms);
        replays_tick(queue, now_ms);
        dedupe_forget(queue, now_ms - queue->sub->config->dedupe_window_ms);
        queue->lanes_may_move = true;
    }
    watch_queue(queue, now_ms);
    task_soon(&queue->step);
}
