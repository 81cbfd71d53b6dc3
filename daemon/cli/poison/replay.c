/* The `poison replay` command. */
#include "base/memory.h"
#include "cli/json_out.h"
#include "cli/plural.h"
#include "cli/poison/choice.h"
#include "cli/poison/listing.h"
#include "cli/poison/petition.h"
#include "cli/poison/reopen.h"
#include "cli/poison/repair.h"
#include "cli/poison/tally.h"
#include "config/value.h"

#include <unistd.h>

enum {
    EXIT_PENDING = 3,
    STEP_MS = 200,
    PROGRESS_MS = 2000,
    SHOWN_FAILURES = 20,
    DEFAULT_TIMEOUT_MS = 120000
};

struct replay {
    struct remote *remote;
    struct choice choice;
    struct tally tally;
    struct petition *petition;
    int64_t rate; /* 0 for no limit */
    int64_t timeout_ms;
    bool waits;
    size_t next, cases_asked; /* how far the asking has come */
    int64_t shown_ms;
};

/* A head's repair goes with its request. A follower's is asked for here, and waits for its turn. */
static bool repair(struct replay *replay, const char *path)
{
    struct span body;
    char *content = repair_read(path, &body.size, &replay->remote->err);
    body.data = content;
    bool ok = content != NULL;
    const struct items *items = &replay->choice.items;
    struct tracked *tracked = replay->tally.all;
    for (const struct item *item = items->items; ok && item < items->items + items->count; item++) {
        int64_t offset = -1;
        ok = !item->chosen || repair_write(item, body, &offset);
        if (item->head->chosen)
            (tracked++)->repaired_offset = offset;
        else if (item->chosen && ok)
            petition_ask(replay->petition, item->book, item->entry, STATE__RECORD__KIND__REPLAY, offset);
    }
    free(content);
    return ok;
}

/* Asks for cases until `total` have been asked for. */
static bool ask(struct replay *replay, size_t total)
{
    const struct tally *tally = &replay->tally;
    for (; replay->next < tally->count && replay->cases_asked < total; replay->cases_asked++) {
        const struct tracked *head = &tally->all[replay->next];
        replay->next += head->held + 1;
        /* The head last, so that the case does not start before its followers' requests are in. */
        for (const struct tracked *one = head + head->held + 1; one-- > head;) {
            const struct entry *entry = ledger_find(&one->book->ledger, one->offset, one->id);
            if (entry && !entry->verdict && (one->request || one->repaired_offset >= 0))
                petition_ask(replay->petition, one->book, entry, STATE__RECORD__KIND__REPLAY,
                             one->repaired_offset);
        }
    }
    return petition_send(replay->petition);
}

static void print_tally(FILE *out, const struct tally *tally)
{
    static const char *const words[OUTCOME_COUNT] = {"not yet run", "succeeded", "failed",
                                                     "still held behind those"};
    (void)fprintf(out, "%zu of %zu %s", tally->outcomes[OUTCOME_SUCCEEDED], tally->count,
                  words[OUTCOME_SUCCEEDED]);
    static const enum outcome rest[] = {OUTCOME_FAILED, OUTCOME_BLOCKED, OUTCOME_PENDING};
    for (size_t i = 0; i < ARRAY_COUNT(rest); i++)
        if (tally->outcomes[rest[i]])
            (void)fprintf(out, ", %zu %s", tally->outcomes[rest[i]], words[rest[i]]);
}

static void show_progress(struct replay *replay, int64_t now_ms)
{
    bool terminal = isatty(STDERR_FILENO);
    if (!terminal && now_ms < replay->shown_ms + PROGRESS_MS)
        return;
    replay->shown_ms = now_ms;
    if (replay->waits)
        print_tally(stderr, &replay->tally);
    else
        (void)fprintf(stderr, "asked for %zu of %zu", replay->cases_asked, replay->tally.case_count);
    (void)fputs(terminal ? "\033[K\r" : "\n", stderr);
}

/* Asks at the rate, and with --wait follows the pages until nothing is pending or nothing has moved for too
 * long. */
static bool drive(struct replay *replay)
{
    struct remote *remote = replay->remote;
    const struct tally *tally = &replay->tally;
    struct clock *clock = &remote->loop->clock;
    clock->stale = true;
    int64_t started_ms = clock_now_ms(clock), moved_ms = started_ms;
    replay->shown_ms = started_ms;
    for (bool first = true;; first = false) {
        size_t pending = tally->outcomes[OUTCOME_PENDING];
        int64_t due = (clock_now_ms(clock) - started_ms) * replay->rate / 1000 + 1;
        if (!ask(replay, replay->rate ? (size_t)due : SIZE_MAX))
            return false;
        if (first)
            petition_warn_if_unheard(remote);
        if (replay->waits && !survey_read(&replay->choice.survey))
            return error_wrap(&remote->err, "asked for %zu, but cannot follow them", replay->cases_asked);
        bool asking = replay->next < tally->count;
        if (asking || pending != tally->outcomes[OUTCOME_PENDING])
            moved_ms = clock_now_ms(clock);
        if (!asking && (!replay->waits || !tally->outcomes[OUTCOME_PENDING] ||
                        clock_now_ms(clock) - moved_ms >= replay->timeout_ms))
            return true;
        show_progress(replay, clock_now_ms(clock));
        remote_rest(remote, STEP_MS);
    }
}

static void print_json(const struct replay *replay)
{
    const struct tally *tally = &replay->tally;
    json_t *result =
        json_pack("{sI sI}", "cases", (json_int_t)tally->case_count, "messages", (json_int_t)tally->count);
    static const char *const names[OUTCOME_COUNT] = {"pending", "succeeded", "failed", "blocked"};
    for (size_t i = 0; i < OUTCOME_COUNT; i++)
        json_object_set_new(result, names[i], json_integer((json_int_t)tally->outcomes[i]));
    json_t *failures = json_array();
    for (const struct tracked *one = tally->all; one < tally->all + tally->count; one++)
        if (one->error)
            json_array_append_new(failures,
                                  json_pack("{so ss}", "id", json_out_text(one->id), "error", one->error));
    json_object_set_new(result, "failures", failures);
    json_out_line(result);
}

static void print_cases(const struct tally *tally, const char *verb)
{
    printf("%s %zu message%s", verb, tally->case_count, plural(tally->case_count));
    if (tally->count > tally->case_count)
        printf(", and then %zu held behind", tally->count - tally->case_count);
    puts(".");
}

static void print_outcomes(const struct tally *tally)
{
    size_t shown = 0;
    for (const struct tracked *one = tally->all; one < tally->all + tally->count; one++) {
        if (!one->error || shown++ >= SHOWN_FAILURES)
            continue;
        char *id = text_printable(one->id, SIZE_MAX);
        printf("%s failed: %s\n", id, one->error);
        free(id);
    }
    print_tally(stdout, tally);
    puts(".");
}

static int report(const struct replay *replay)
{
    const struct call *call = replay->remote->call;
    const struct tally *tally = &replay->tally;
    if (isatty(STDERR_FILENO))
        (void)fputs("\033[K", stderr);
    if (call->json)
        print_json(replay);
    else if (!tally->count)
        puts("Nothing to replay.");
    else if (replay->waits)
        print_outcomes(tally);
    else
        print_cases(tally, "Asked to replay");
    if (replay->waits && tally->outcomes[OUTCOME_PENDING]) {
        char waited[TEXT_DURATION_BYTES];
        call_note(call,
                  "nothing has moved for %s. The request stands; 'mq-sidecar status' tells why it waits",
                  text_duration(waited, replay->timeout_ms));
    }
    if (tally->outcomes[OUTCOME_FAILED])
        return EXIT_FAILURE;
    return replay->waits && tally->outcomes[OUTCOME_PENDING] ? EXIT_PENDING : EXIT_SUCCESS;
}

/* A follower cannot jump its queue. Returns how many were chosen without their head. */
static size_t explain_followers(const struct replay *replay)
{
    const struct items *items = &replay->choice.items;
    size_t count = 0;
    for (const struct item *item = items->items; item < items->items + items->count; item++) {
        struct span id = entry_id(item->entry), head = entry_id(item->head->entry);
        if (item->chosen && !item->head->chosen && count++ < SHOWN_FAILURES)
            call_note(replay->remote->call,
                      "%.*s is held behind %.*s, and runs once that is replayed or dropped", (int)id.size,
                      id.data, (int)head.size, head.data);
    }
    return count;
}

static int replay_chosen(struct replay *replay)
{
    const struct call *call = replay->remote->call;
    const char *body_file = call_option(call, "body-file");
    bool dry = call_option(call, "dry-run") != NULL;
    bool reopens = call_option(call, "dropped") != NULL;
    if (explain_followers(replay) && !body_file && !reopens)
        return call_fail(call, "nothing was done");
    if (dry && (replay->choice.count || call->json))
        listing_print(&replay->choice.items, call->json, SIZE_MAX);
    if (dry && !call->json)
        print_cases(&replay->tally, "Would replay");
    if (dry)
        return EXIT_SUCCESS;
    /* These records go out with the first requests, so that a reopened message never runs unrepaired. */
    if (reopens)
        reopen_add_records(replay->petition, &replay->choice.items);
    if (body_file && !repair(replay, body_file))
        return remote_fail(replay->remote);
    if (!replay->tally.count && !petition_send(replay->petition))
        return remote_fail(replay->remote);
    if ((body_file || reopens) && !replay->tally.count && !call->json) {
        puts(reopens ? "Reopened for when its turn comes." : "Stored the new body for when its turn comes.");
        return replay->waits ? EXIT_PENDING : EXIT_SUCCESS;
    }
    replay->choice.survey.on_record = tally_on_record;
    replay->choice.survey.ctx = &replay->tally;
    return !replay->tally.count || drive(replay) ? report(replay) : remote_fail(replay->remote);
}

static int replay_all(struct remote *remote)
{
    const struct call *call = remote->call;
    const char *timeout = call_option(call, "timeout");
    struct replay replay = {remote, .timeout_ms = DEFAULT_TIMEOUT_MS,
                            .waits = timeout || call_option(call, "wait")};
    if (timeout && !value_duration(timeout, &replay.timeout_ms, &remote->err))
        return call_misuse(call, "--timeout %s: %s", timeout, remote->err.text);
    if (!call_number(call, "rate", 1, 1000000, &replay.rate))
        return EXIT_USAGE;
    int status =
        choice_load(&replay.choice, remote, call_option(call, "dropped") ? CHOICE_REOPEN : CHOICE_OPEN);
    if (status == EXIT_SUCCESS) {
        tally_init(&replay.tally, &replay.choice.items);
        replay.petition = petition_new(&replay.choice.survey);
        status = replay_chosen(&replay);
        petition_free(replay.petition);
        tally_clear(&replay.tally);
    }
    choice_clear(&replay.choice);
    return status;
}

static int run(struct call *call)
{
    if (call_option(call, "body-file") && call->operand_count != 1)
        return call_misuse(call, "--body-file needs exactly one id");
    if (call_option(call, "dropped") && !call->operand_count)
        return call_misuse(call, "--dropped needs ids: no filter selects a dropped message");
    return choice_is_stated(call) && petition_check_note(call) ? remote_for_one(call, replay_all)
                                                               : EXIT_USAGE;
}

const struct command command_poison_replay = {
    .name = "poison replay",
    .operands = "[ID]...",
    .max_operands = OPERANDS_ANY,
    .summary = "run poisoned messages again, now",
    .details =
        "Asks the sidecar that owns the queue to give each message to the app again, and after it those held "
        "behind it, in order. The request is stored on the broker, so it keeps until a sidecar runs.\n"
        "  mq-sidecar poison replay --tag REFUND_CLOSED --sample 5 --wait\n"
        "  mq-sidecar poison replay --all --rate 50 --wait\n"
        "With --wait, the exit status is 0 if all succeeded, 1 if any failed, and 3 if some have not yet "
        "run.",
    .flags = COMMAND_SUBSCRIPTION | COMMAND_JSON,
    .options =
        (const struct command_option[]){
            {"all", NULL, "Every poisoned message."},
            CHOICE_OPTIONS,
            {"dry-run", NULL, "Only show what would be replayed."},
            {"rate", "N",
             "Start at most N cases a second. The setting replay_rate also paces their followers."},
            {"wait", NULL, "Show progress, and wait for the outcome.", 'w'},
            {"timeout", "DURATION", "Wait, but give up when nothing has moved for this long. Default: 2m."},
            {"body-file", "FILE", "Replay one message with this body; - is stdin. The original is kept."},
            {"dropped", NULL, "The ids are of dropped or expired messages. Reopen them, and replay them."},
            {"note", "TEXT", "Why, for the history."},
            {0},
        },
    .run = run,
};
