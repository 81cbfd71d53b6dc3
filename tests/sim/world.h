/* One simulated run: the memory broker, a few sidecars that run the real core, their apps, an operator, and
 * faults. Everything follows from the seed. A storm of faults is followed by calm, in which all must be put
 * right. */
#ifndef MQS_SIM_WORLD_H
#define MQS_SIM_WORLD_H

#include "base/memory.h"
#include "broker/memory/cluster.h"
#include "core/app.h"
#include "sim/checker.h"

enum {
    MAX_SIDECARS = 3,
    MAX_FEEDS = 2,
    MAX_QUEUES = 4,
    MAX_APPS = 2,
    MAX_MESSAGES = 256,
    MAX_BATCH = 32,
    NAME_BYTES = 48, /* of a message's id or key */
    BUFFER_BYTES = 1 << 20,
    LARGE_BODY_BYTES = 300000,
    MAX_PACKET_DELAY_MS = 20000
};

/* A bug put in on purpose, between the core and the rest, to show that the checker notices. */
enum plant {
    PLANT_NONE,
    PLANT_COMMIT_AHEAD,
    PLANT_COPY_NOT_STORED,
    PLANT_STREAM_DIES,
    PLANT_EARLY_EXPIRY,
    PLANT_STALE_ACK,
    PLANT_NO_LANES,
    PLANT_CANCEL_ENDS_HANDLER,
    PLANT_REPORT_IGNORED,
    PLANT_REPORT_NOT_STORED,
    PLANT_MESSAGE_SKIPPED,
    PLANT_NO_CANCEL,
    PLANT_LONG_LEASE,
    PLANT_COMMIT_BEHIND,
    PLANT_BLAME_UNREAD,
    PLANT_NO_HOLD,
    PLANT_KEYS_PER_QUEUE,
    PLANT_QUEUE_NOT_RETAINED,
    PLANT_KEY_CHANGES_EARLY,
    PLANT_OLD_TOPIC_IGNORED,
    PLANT_DROP_FORGOTTEN,
    PLANT_STATE_NOT_REWRITTEN,
    PLANT_LATE_ACK_IGNORED,
    PLANT_NO_BREAKER,
    PLANT_NO_BUDGET,
    PLANT_NO_REASON,
    PLANT_COUNT
};

/* What a message does to its handler, until the calm. */
enum habit {
    HABIT_GOOD,
    HABIT_SLOW,    /* answers after the deadline */
    HABIT_EXTENDS, /* works for long, and says so */
    HABIT_FLAKY,
    HABIT_FAILS,
    HABIT_REJECTED,
    HABIT_HANGS,
    HABIT_KILLS,
    HABIT_COUNT
};

/* What the seed chose. Each run has only some kinds of fault and habit, so that rare ones meet. */
struct scenario {
    size_t sidecars, feeds;
    int64_t storm_ms, fault_gap_ms, latency_ms;
    uint64_t faults;       /* a bit for each kind */
    size_t reserved_bytes; /* of buffer_memory, by the back end: enough that open cases can fill the rest */
    bool stays_clean;
};

/* And what it chose for one subscription. 0 stands for `auto` or `never`, as in the settings. */
struct profile {
    size_t queues, messages, keys; /* queues: at the start */
    int64_t handler_ms;
    int64_t max_overrun_ms; /* how long a cancelled handler can run on */
    uint64_t habits;        /* a bit for each kind */
    int64_t bad_percent;
    bool large_bodies, filters, sidelines, dedupes, diverts, oddities, odd_breaker, crowded, broadcasts;
    bool resizes; /* its queue count can change, so its producer picks the queue by key */
    bool changes_key;
    enum {
        CHANGES_NO_SOURCE,
        CHANGES_POISON_TOPIC,
        CHANGES_GROUP
    } source_change; /* which setting can change */
    enum after_poison after_poison;
    enum order order;
    int64_t ack_deadline_ms, retries, breaker_failures, breaker_open_time_ms, case_expiry_ms;
};

/* Which `key` setting is in force. Both divide the messages alike, but give different keys. */
enum key_setting { KEY_SETTING_UNKNOWN, KEY_SETTING_MESSAGE, KEY_SETTING_PROPERTY };

/* The two values of the setting that profile.source_change names. */
enum source { SOURCE_ORIGINAL, SOURCE_CHANGED, SOURCE_COUNT };

/* Those who must between them handle every message once: all sidecars, or with `broadcast` each alone. */
struct group {
    struct feed *feed;
    struct checker *checker;
    char name[64], state_name[64];                   /* under which the broker keeps its offsets */
    char scope[48];                                  /* of its pages */
    struct ledger ledgers[SOURCE_COUNT][MAX_QUEUES]; /* by state topic, of every page that has been stored */
};

enum topic { TOPIC_SOURCE, TOPIC_POISON, TOPIC_STATE, TOPIC_COUNT };

/* One subscription, with its topics and its producer. Its group has its name. */
struct feed {
    struct world *world;
    const char *name;
    char topics[SOURCE_COUNT][TOPIC_COUNT][32];
    char group_names[SOURCE_COUNT][32];
    enum source source;                    /* what the operator has set last */
    enum source joined_source;             /* what a sidecar has joined with last */
    enum source entry_sources[MAX_QUEUES]; /* under which an owner last recorded an entry as open */
    struct profile profile;
    struct group groups[MAX_SIDECARS];
    size_t group_count;
    struct event *past; /* all that was told to every group, for one that begins later */
    size_t past_count;
    struct produced_message {
        enum habit habit;
        int64_t key; /* 0 for none */
        char id[NAME_BYTES];
    } messages[MAX_QUEUES][MAX_MESSAGES];
    size_t queue_count, max_queue_count; /* now, and ever */
    struct timer init_timer;             /* until the operator runs `init` */
    int64_t state_deleted_unix_ms;       /* 0 if the state topic has never been deleted */
    int64_t state_restored_ms;           /* when it was, or will be, created again */
    struct takeover *takeovers;
    size_t takeover_count;
    int64_t page_count;
    LIST_HEAD(, pending_command) pending_commands;
    size_t produced;
    struct timer produce_timer;
    int64_t outage_until;
    enum habit outage; /* what every message does meanwhile; HABIT_GOOD stands for Retry with UNAVAILABLE */
    struct stranger *stranger;
    bool deletes; /* the broker has deleted messages by age */
};

/* One subscription in one sidecar. */
struct consumer {
    struct sidecar *sidecar;
    struct feed *feed;
    struct group *group;
    enum order order;
    enum key_setting key_setting;
    enum source source;            /* in its file */
    enum source loaded_source;     /* at its last start or reload */
    enum source joined_source;     /* in force when it last joined */
    struct source_binding binding; /* as state_dir keeps it */
    bool removed;                  /* from the settings, for now */
    bool held_open;
    struct app_process *apps[MAX_APPS];
    struct member *member;
    void *member_ctx;
    bool assigned[MAX_QUEUES];
};

struct sidecar {
    struct world *world;
    size_t index;
    int64_t number; /* of this run of the daemon */
    int disk;       /* rises when state_dir is lost, and the client id with it */
    char client_id[40];
    struct clock clock;
    struct broker *broker;
    struct engine *engine;   /* NULL while it is down */
    struct config **configs; /* the last is in force */
    size_t config_count;
    struct timer start_timer;
    struct consumer consumers[MAX_FEEDS]; /* as the world's feeds */

    int fuse;  /* if above 0, it crashes when it has sent this many more things */
    bool dead; /* in mid-turn: it sends nothing more, and is taken down when the turn ends */
    bool stopped, calmed;
    bool wants_memory; /* `status` says to raise buffer_memory */
    int64_t stop_ms;   /* when it was told to stop, or 0 */
    int64_t frozen_until;

    struct network_fault {
        int64_t until;
        unsigned verbs;    /* a bit for each that is affected */
        const char *topic; /* or NULL for all */
        int64_t percent;
        enum { NETWORK_LOSES, NETWORK_DELAYS, NETWORK_FAILS, NETWORK_MIXED } kind;
        enum broker_status status;
    } network;

    /* The seam between the core and the broker. */
    const struct broker_ops *real_ops;
    struct broker_ops ops;
    const struct member_events *core_events;
    struct member_events events;
    const struct stream_events *core_stream_events;
    struct stream_events stream_events;
};

struct world {
    uint64_t random;
    uint64_t digest; /* of all events */
    size_t event_count;
    bool traces;
    bool failed; /* by one of the simulator's own checks */
    enum plant plant;
    struct scenario scenario;
    unsigned broken; /* a bit for each rule */
    struct clock clock;
    struct memory_cluster *cluster;
    struct sidecar sidecars[MAX_SIDECARS];
    struct feed feeds[MAX_FEEDS];
    int64_t sidecar_serial, app_serial;
    struct timer fault_timer, watch_timer;
    int64_t process_serial;
    int64_t unclean_until_ms; /* hand-overs may be unclean until then */
    int64_t clean_until_ms;   /* no unclean fault starts before then */
    bool has_stepped;         /* a wall clock */
    bool calm, finished;
};

extern const char *const queue_names[MAX_QUEUES];

/* world.c */
struct result {
    unsigned broken; /* a bit for each rule */
    bool failed;
    uint64_t digest;
    size_t events;
};
/* With `traces` it prints every event. Breaches are printed unless there is a plant. */
struct result world_run(uint64_t seed, enum plant plant, bool traces);
int64_t world_now(struct world *world); /* from the start of the run */
/* Each tells of an event: to one group's checker, to all of a feed's, or to all. */
void group_emit(struct group *group, struct event event);
void feed_emit(struct feed *feed, struct event event);
void world_emit(struct world *world, struct event event);
__attribute__((format(printf, 2, 3))) void world_note(struct world *world, const char *format, ...);
__attribute__((format(printf, 2, 3))) void world_fail(struct world *world, const char *format, ...);
uint64_t random_bits(struct world *world);
/* Both ends included. */
int64_t random_in(struct world *world, int64_t low, int64_t high);
bool random_percent(struct world *world, int64_t percent);
#define RANDOM_OF(world, ...) \
    ((const int64_t[]){__VA_ARGS__})[random_in(world, 0, ARRAY_COUNT(((const int64_t[]){__VA_ARGS__})) - 1)]

/* scenario.c */
void scenario_choose(struct world *world);
void scenario_choose_profile(struct feed *feed);
/* Settings for one sidecar. Those that the checker need not know differ from call to call. */
struct config *scenario_config(const struct sidecar *sidecar);
void scenario_produce(struct feed *feed);
/* Writes the text of `key` under that setting to `buffer`, and returns it. Empty for key 0. */
struct span scenario_format_key(char buffer[NAME_BYTES], int64_t key, enum key_setting setting);
enum key_setting scenario_parse_key_setting(struct span key);

/* feed.c */
/* Makes the world's feeds, and has the broker's news of them told to their groups. */
void feeds_begin(struct world *world);
void feed_clear(struct feed *feed);
/* In the topic that the operator's latest settings name. */
struct place feed_place(const struct feed *feed, enum topic topic, size_t queue);
/* Which settings name this state topic; SOURCE_ORIGINAL if both do. */
enum source feed_get_topic_source(const struct feed *feed, const char *state_topic);
/* The feed whose topic of that kind this is, or NULL. */
struct feed *feed_with(struct world *world, enum topic topic, const char *name);
/* The sidecar's group. A broadcaster with a new client id is a new group, whose history begins afresh. */
struct group *feed_group(struct feed *feed, const struct sidecar *sidecar);

/* The number of the latest run of the sidecar with that client id; 0 if there is none. */
int64_t feed_find_sidecar(struct feed *feed, const char *client_id);

/* pages.c: turns the state topic's pages into events. */
void pages_on_stored(struct feed *feed, struct place place, const struct message *message);
/* The position among all of the feed's pages of the takeover that gave the sidecar this lease_epoch. Unlike
 * lease_epoch, it also rises from one state topic to the next. */
int64_t pages_get_epoch(struct consumer *consumer, size_t queue, int64_t lease_epoch);
void pages_clear_ledgers(struct group *group);

/* settings.c: an operator's changes to the settings under which cases are recorded. */
/* Each changes the consumer's sidecar or all sidecars, by a reload or across a restart. */
void settings_change_key(struct consumer *consumer);
void settings_change_source(struct consumer *consumer);
void settings_on_join(struct consumer *consumer, const struct subscription_config *subscription);
/* For the calm: sets the source that open cases need, or else the original. Returns whether that is in force.
 */
bool settings_restore_source(struct feed *feed);

/* topics.c: an operator's changes to topics. */
void topics_init(struct feed *feed);
void topics_resize(struct feed *feed);
/* Does nothing unless each queue has a running owner and no unclean fault is recent. */
void topics_delete_state(struct feed *feed);
/* Tells the checker that the sidecar cannot read the state topic, if that is missing now. */
void topics_note_missing_state(struct feed *feed, const struct sidecar *sidecar);
/* Call when the consumer gives up a queue. */
void topics_on_release(struct consumer *consumer, size_t queue);

/* sidecar.c */
void sidecar_init(struct sidecar *sidecar, struct world *world, size_t index);
bool sidecar_is_awake(struct sidecar *sidecar);
/* Runs its timers and tasks; takes it down if it has crashed or stopped. */
void sidecar_turn(struct sidecar *sidecar);
/* Call before it sends anything. False if it has crashed. */
bool sidecar_may_send(struct sidecar *sidecar);
void sidecar_stop(struct sidecar *sidecar);
void sidecar_reload(struct sidecar *sidecar);
/* The weakest that may be in force: a reload that changes the filter applies only once the group is left. */
enum order consumer_order(const struct consumer *consumer);
/* The ack_deadline in force, as `status` shows it. */
int64_t consumer_deadline_ms(struct consumer *consumer);
/* Whether `status` shows that it owns the queue and has read its open cases. */
bool consumer_is_running_queue(struct consumer *consumer, size_t queue);
void sidecar_report(struct sidecar *sidecar);
void sidecar_clear(struct sidecar *sidecar);

/* seam.c */
void seam_install(struct sidecar *sidecar);
/* The seam's callbacks have no context of their own, so this names the sidecar that is about to run. */
void seam_enter(struct sidecar *sidecar);
struct sidecar *seam_get_sidecar(void);
/* NULL unless the place is in a topic of that kind. */
struct consumer *seam_find_consumer(struct sidecar *sidecar, enum topic topic, struct place place);
/* Takes a queue from the sidecar with no warning, as Kafka can. */
void seam_lose_queue(struct consumer *consumer, size_t queue);

/* plants.c */
/* Replaces those of sidecar->ops that the world's plant corrupts. */
void plants_install(struct sidecar *sidecar);

/* apps.c */
struct app_process *process_new(struct consumer *consumer);
void process_free(struct app_process *process);
/* Ends the process, and all its handlers. */
void process_kill(struct app_process *process);
/* The connection breaks on the app's side, or with its sidecar. A library's handlers run on. */
void process_break_connection(struct app_process *process);
void process_orphan(struct app_process *process);
void process_freeze(struct app_process *process, int64_t ms);
void process_drain(struct app_process *process);
void process_resize(struct app_process *process);
/* Its socket counts as backed up for a moment. */
void process_congest(struct app_process *process);
/* For the calm: handlers that hang come to an end. */
void process_recover(struct app_process *process);

/* faults.c */
void faults_strike(struct world *world);
/* Hand-overs may be unclean for this long, and for as long as late packets and leases last. */
void faults_note_unclean(struct world *world, int64_t ms);
/* Tells the checkers that the sidecar may be unable to read or write until then. */
void faults_note_impaired(struct sidecar *sidecar, int64_t until_ms);
/* Undoes what would last. Call it again for sidecars that were frozen or down. */
void faults_end(struct world *world);

/* stranger.c: a member of the group that is not a sidecar. It takes locks, and consumes nothing. */
struct stranger *stranger_new(struct feed *feed);
void stranger_free(struct stranger *stranger);

/* operator.c */
enum operator_plan { OPERATOR_REPLAY = 1, OPERATOR_DROP = 2 };
/* Picks an open entry of the queue and sends each command in `plan`, a set of bits. Each is stored after its
 * own delay. Returns the entry's offset, or -1 if there is none. */
int64_t operator_send_commands(struct group *group, size_t queue, unsigned plan);
/* Reopens and replays the entry that was dropped last, as `poison replay --dropped` does. */
void operator_reopen_entry(struct group *group, size_t queue);
void operator_clear(struct feed *feed);
/* Replays or drops each case that will not close by itself, and returns how many entries are open. */
size_t operator_clear_cases(struct group *group);

#endif
