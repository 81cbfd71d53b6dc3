/* The simulator's command line. */
#include "sim/world.h"

#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

enum {
    DEFAULT_SEEDS = 2500,
    REPEATED_SEEDS = 20,
    MAX_FAILURES = 30,
    SEEDS_FOR_A_PLANT = 2000,
    SEED_CPU_S = 10
};

static const char usage[] =
    "usage: simulator [--seeds N] [--from SEED]  run many seeds, then the planted bugs\n"
    "       simulator --seed SEED [--plant NAME] replay one, and print what happens\n"
    "       simulator --check FILE               judge a recorded history\n";

static const struct {
    const char *name;
    enum rule rule; /* the one that must catch it */
} plants[PLANT_COUNT] = {
    [PLANT_COMMIT_AHEAD] = {"commit_ahead", RULE_COMMIT},
    [PLANT_COPY_NOT_STORED] = {"copy_not_stored", RULE_COMMIT},
    [PLANT_STREAM_DIES] = {"stream_dies", RULE_LOSS},
    [PLANT_EARLY_EXPIRY] = {"early_expiry", RULE_EXPIRY},
    [PLANT_STALE_ACK] = {"stale_ack", RULE_OVERLAP},
    [PLANT_NO_LANES] = {"no_lanes", RULE_OVERLAP},
    [PLANT_CANCEL_ENDS_HANDLER] = {"cancel_ends_handler", RULE_RUNNING},
    [PLANT_REPORT_IGNORED] = {"report_ignored", RULE_RUNNING},
    [PLANT_REPORT_NOT_STORED] = {"report_not_stored", RULE_RUNNING},
    [PLANT_MESSAGE_SKIPPED] = {"message_skipped", RULE_ORDER},
    [PLANT_NO_CANCEL] = {"no_cancel", RULE_DEADLINE},
    [PLANT_LONG_LEASE] = {"long_lease", RULE_LEASE},
    [PLANT_COMMIT_BEHIND] = {"commit_behind", RULE_REPEAT},
    [PLANT_BLAME_UNREAD] = {"blame_unread", RULE_INNOCENCE},
    [PLANT_NO_HOLD] = {"no_hold", RULE_KEY_ORDER},
    [PLANT_KEYS_PER_QUEUE] = {"keys_per_queue", RULE_MOVED_KEY},
    [PLANT_QUEUE_NOT_RETAINED] = {"queue_not_retained", RULE_LOSS},
    [PLANT_KEY_CHANGES_EARLY] = {"key_changes_early", RULE_SETTINGS},
    [PLANT_OLD_TOPIC_IGNORED] = {"old_topic_ignored", RULE_SETTINGS},
    [PLANT_DROP_FORGOTTEN] = {"drop_forgotten", RULE_DROPPED},
    [PLANT_STATE_NOT_REWRITTEN] = {"state_not_rewritten", RULE_LOSS},
    [PLANT_LATE_ACK_IGNORED] = {"late_ack_ignored", RULE_LATE_ACK},
    [PLANT_NO_BREAKER] = {"no_breaker", RULE_OUTAGE},
    [PLANT_NO_BUDGET] = {"no_budget", RULE_MEMORY},
    [PLANT_NO_REASON] = {"no_reason", RULE_SILENCE},
};

/* Ready for when the process dies in mid-run. */
static char last_words[128];

static void say_last_words(void)
{
    (void)!write(STDERR_FILENO, last_words, strlen(last_words));
}

static void on_fatal_signal(int number)
{
    say_last_words();
    (void)raise(number);
}

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
__attribute__((weak)) void __sanitizer_set_death_callback(void (*callback)(void));

static void prepare_for_death(void)
{
    struct sigaction action = {.sa_handler = on_fatal_signal, .sa_flags = SA_RESETHAND};
    sigaction(SIGABRT, &action, NULL);
    sigaction(SIGVTALRM, &action, NULL);
    if (__sanitizer_set_death_callback)
        __sanitizer_set_death_callback(say_last_words);
    else
        sigaction(SIGSEGV, &action, NULL);
}

static struct result run(uint64_t seed, enum plant plant, bool traces)
{
    (void)snprintf(last_words, sizeof last_words, "seed %" PRIu64 " crashed or hung%s%s\n", seed,
                   plant ? " with --plant " : "", plant ? plants[plant].name : "");
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_sec = SEED_CPU_S}, NULL);
    struct result result = world_run(seed, plant, traces);
    last_words[0] = '\0';
    return result;
}

static bool run_seeds(uint64_t from, uint64_t count)
{
    size_t failures = 0, events = 0;
    uint64_t done = 0;
    for (; done < count && failures < MAX_FAILURES; done++) {
        struct result result = run(from + done, PLANT_NONE, false);
        bool passed = !result.broken && !result.failed;
        if (passed && done < REPEATED_SEEDS && run(from + done, PLANT_NONE, false).digest != result.digest) {
            (void)puts("FAILED: two runs differ");
            passed = false;
        }
        if (!passed)
            (void)printf("replay it with: make sim SEED=%" PRIu64 "\n", from + done);
        failures += !passed;
        events += result.events;
    }
    (void)printf("%" PRIu64 " seeds, %zu events, %zu failures\n", done, events, failures);
    return failures == 0;
}

static bool run_plants(void)
{
    unsigned proven = 0;
    bool all_caught = true;
    for (enum plant plant = PLANT_NONE + 1; plant < PLANT_COUNT; plant++) {
        enum rule rule = plants[plant].rule;
        uint64_t seed = 1;
        while (seed <= SEEDS_FOR_A_PLANT && !(run(seed, plant, false).broken >> rule & 1))
            seed++;
        if (seed <= SEEDS_FOR_A_PLANT)
            (void)printf("planted bug %-19s caught by %-13s at seed %" PRIu64 "\n", plants[plant].name,
                         rule_names[rule], seed);
        else
            (void)printf("FAILED: planted bug %s was not caught by %s\n", plants[plant].name,
                         rule_names[rule]);
        all_caught &= seed <= SEEDS_FOR_A_PLANT;
        proven |= 1U << rule;
    }
    if (proven != (1U << RULE_COUNT) - 1)
        (void)puts("FAILED: a rule has no planted bug");
    return all_caught && proven == (1U << RULE_COUNT) - 1;
}

static bool check_file(const char *path)
{
    FILE *in = fopen(path, "r");
    if (!in) {
        perror(path);
        return false;
    }
    struct checker *checker = checker_new(stdout);
    struct event event = {0};
    char line[512];
    size_t count = 0;
    while (fgets(line, sizeof line, in) && event_parse(line, &event)) {
        checker_add(checker, &event);
        count++;
    }
    bool whole = feof(in) && event.kind == EVENT_END, passed = whole && !checker_broken(checker);
    if (whole)
        (void)printf("%zu events: %s\n", count, passed ? "every promise was kept" : "promises were broken");
    else
        (void)printf("%s:%zu: expected an event, and `end` as the last\n", path, count + 1);
    checker_free(checker);
    (void)fclose(in);
    return passed;
}

static enum plant plant_named(const char *name)
{
    enum plant plant = PLANT_NONE + 1;
    while (plant < PLANT_COUNT && strcmp(plants[plant].name, name) != 0)
        plant++;
    return plant;
}

int main(int argc, char **argv)
{
    enum { SEED, SEEDS, FROM, PLANT, CHECK };
    static const struct option options[] = {{"seed", 1, NULL, SEED},   {"seeds", 1, NULL, SEEDS},
                                            {"from", 1, NULL, FROM},   {"plant", 1, NULL, PLANT},
                                            {"check", 1, NULL, CHECK}, {0}};
    int64_t numbers[] = {[SEED] = -1, [SEEDS] = DEFAULT_SEEDS, [FROM] = 1};
    enum plant plant = PLANT_NONE;
    bool valid = true;
    for (int option; valid && (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == CHECK)
            return !check_file(optarg);
        if (option == PLANT)
            valid = (plant = plant_named(optarg)) != PLANT_COUNT;
        else
            valid = option <= FROM && span_to_int(span_of(optarg), &numbers[option]) && numbers[option] >= 0;
    }
    if (!valid || optind < argc) {
        (void)fputs(usage, stderr);
        return 2;
    }
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    prepare_for_death();
    log_setup(numbers[SEED] < 0 ? LEVEL_OFF : LEVEL_INFO, LOG_TEXT);
    if (numbers[SEED] < 0)
        return !(run_seeds((uint64_t)numbers[FROM], (uint64_t)numbers[SEEDS]) && run_plants());
    struct result result = run((uint64_t)numbers[SEED], plant, true);
    return result.broken || result.failed;
}
