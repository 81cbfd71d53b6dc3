/* The settings, as read and checked. A config never changes once loaded: a reload builds a new one.
 *
 * A field has its setting's name, plus a unit. Comments give the default. Text that is not set is NULL. */
#ifndef MQS_CONFIG_CONFIG_H
#define MQS_CONFIG_CONFIG_H

#include "base/error.h"
#include "base/log.h"
#include "base/word_list.h"

enum { CONFIG_MAX_SUBSCRIPTIONS = 256, CONFIG_MAX_ALERTS = 16, CONFIG_MAX_BATCH = 1024 };

/* The admin socket's path is state_dir and then this. */
#define CONFIG_ADMIN_SOCKET "/admin.sock"

/* After a poison topic's name it names the state topic, and after a group's the state group. */
#define CONFIG_STATE_SUFFIX "_state"

/* [sidecar] */
struct sidecar_config {
    char *socket;                /* /run/mq-sidecar/sidecar.sock */
    int64_t socket_mode;         /* 0600, or 0660 with socket_group */
    char *socket_group;          /* a name or a number */
    char *state_dir;             /* /var/lib/mq-sidecar */
    char *http;                  /* 127.0.0.1:9464; "off" gives NULL */
    int64_t buffer_memory_bytes; /* 32MiB; at least 1MiB */
    int64_t shutdown_timeout_ms; /* 25s: how long SIGTERM waits for handlers and commits */
    enum log_level log_level;    /* info */
    enum log_format log_format;  /* text */
};

enum broker_kind { BROKER_ROCKETMQ, BROKER_KAFKA, BROKER_MEMORY };

/* [broker] */
struct broker_config {
    enum broker_kind kind;
    struct word_list address; /* host:port each */
    char *address_url;        /* RocketMQ: where to ask for name servers, in place of `address` */
    char *namespace;          /* RocketMQ */
    bool proxy;               /* RocketMQ: `address` is a 5.x proxy's Remoting port */
    char *trace_topic;        /* RocketMQ: message trace is off unless this is set */
    char *username;           /* RocketMQ's access key, or the SASL user */
    char *password;           /* RocketMQ's secret key, or the SASL password */
    char *security_token;     /* RocketMQ */
    char *sasl_mechanism;     /* Kafka: PLAIN when there is a username */
    char *instance_id;        /* Kafka: static membership */
    bool tls;                 /* off */
    bool tls_verify;          /* on */
    char *tls_ca;             /* the system's */
    char *tls_cert;
    char *tls_key;
    int64_t queues; /* memory: queues per topic; 4 */
    /* Kafka: each `librdkafka.NAME = VALUE` line, as NAME and VALUE at the same index. */
    struct word_list librdkafka_names;
    struct word_list librdkafka_values;
};

/* Where a key comes from: none, message, property:NAME or json:/pointer. dedupe_key also takes id.
 * config/value.h converts it to and from text. */
struct key_source {
    enum key_kind { KEY_NONE, KEY_MESSAGE, KEY_PROPERTY, KEY_JSON, KEY_ID } kind;
    char *property;
    struct word_list path; /* the pointer's steps, with ~0 and ~1 undone; at most 32 */
    /* first-property:NAME, which is not a setting: how the keys of entries with no stored `key` were read. */
    bool uses_first_value;
    struct key_source *next; /* the alternative after ||, for a message in which this one finds no key */
};

/* A place in a queue: earliest, latest or a time. `seek` also takes an offset. */
struct position {
    enum position_kind { POSITION_EARLIEST, POSITION_LATEST, POSITION_TIME, POSITION_OFFSET } kind;
    int64_t value; /* Unix milliseconds, or an offset */
};

enum order { ORDER_QUEUE, ORDER_KEY, ORDER_NONE };
enum after_poison { AFTER_POISON_HOLD_KEY, AFTER_POISON_CONTINUE, AFTER_POISON_HALT };
enum breaker_action { BREAKER_PAUSE, BREAKER_DIVERT };

/* [subscription NAME]. The words auto, never and off are stored as 0. */
struct subscription_config {
    char *name;

    /* What is read. When a reload changes one of these, the subscription drains, leaves and joins again. */
    char *topic;
    char *group;
    char *poison_topic;    /* <topic>_poison_<group> */
    struct word_list tags; /* `*` gives no words; written A || B */
    char *sql;             /* RocketMQ: an SQL92 filter, in place of tags */
    bool broadcast;        /* RocketMQ; off */
    struct key_source key; /* required on RocketMQ; else message */

    /* Not settings, but names that follow from those. */
    char *state_topic;   /* <poison_topic>_state */
    char *state_group;   /* <group>_state, whose offsets mark where the state topic is read from */
    char *archive_group; /* <group>_archive, for `poison archive` */

    /* The rest applies at once. */
    struct position start;          /* earliest */
    enum order order;               /* queue */
    int64_t batch;                  /* 1 */
    int64_t rate_limit;             /* messages a second on this sidecar; off */
    int64_t ack_deadline_ms;        /* 3s, or auto */
    int64_t ack_deadline_min_ms;    /* 1s: the floor of auto */
    int64_t ack_deadline_max_ms;    /* 30s: its ceiling */
    int64_t max_extension_ms;       /* 5m: how much Extend can add to one delivery; may be 0 */
    int64_t slow_handler_ms;        /* auto: half the deadline */
    int64_t stuck_timeout_ms;       /* 60s */
    int64_t retries;                /* 3 */
    int64_t retry_delay_ms;         /* 1s; may be 0 */
    int64_t retry_delay_max_ms;     /* off; when set, the delay doubles up to this */
    enum after_poison after_poison; /* hold-key */
    int64_t max_held;               /* 100000 */
    struct word_list sideline_tags;
    int64_t replay_every_ms;       /* 5m, or never */
    int64_t replay_limit;          /* 3 */
    int64_t replay_window_ms;      /* 24h */
    int64_t replay_concurrency;    /* 4 */
    int64_t replay_rate;           /* messages a second; off */
    struct word_list replay_first; /* tags that are replayed before others, most urgent first */
    int64_t case_expiry_ms;        /* never: drop a poisoned message this long after it was poisoned */
    int64_t rewrite_after_ms;      /* 12h: write open copies and records again at this age; at least 1s */
    int64_t breaker_failures;      /* 5, or auto */
    int64_t breaker_window_ms;     /* 5m */
    int64_t breaker_open_time_ms;  /* 10s */
    int64_t breaker_probe_percent; /* breaker_probe = 20% */
    int64_t breaker_ratio_percent; /* breaker_ratio = off */
    enum breaker_action breaker_action; /* pause */
    int64_t dedupe_window_ms;           /* off */
    struct key_source dedupe_key;       /* id */
    char *trace_property;               /* traceparent */
};

enum alert_format { ALERT_JSON, ALERT_WECOM, ALERT_DINGTALK, ALERT_FEISHU, ALERT_SLACK };

/* [alert NAME] */
struct alert_config {
    char *name;
    enum alert_format format;
    char *url;
    char *secret;
    int64_t remind_every_ms; /* 1h, or never */
};

/* [apollo] */
struct apollo_config {
    struct word_list url; /* of config services; no words without the section */
    char *app_id;
    char *cluster;   /* default */
    char *namespace; /* application */
    char *secret;
};

struct config {
    char *path;
    struct sidecar_config sidecar;
    struct broker_config broker;
    struct apollo_config apollo;
    struct subscription_config *subscriptions;
    size_t subscription_count;
    struct alert_config *alerts;
    size_t alert_count;
};

/* Reads and checks a file, offline. On failure NULL, and err gives file, line and cause. */
struct config *config_load(const char *path, struct error *err);

/* The same from text; `path` is only for messages. */
struct config *config_parse(const char *path, struct span text, struct error *err);

/* The file's state_dir, for free(), even if the rest is wrong: a daemon must be within reach just then. */
char *config_state_dir(const char *path, struct error *err);

void config_free(struct config *config);

/* NULL if there is none of that name, in any letter case. */
const struct subscription_config *config_subscription(const struct config *config, const char *name);

/* Whether the two read the same messages in the same way: the fields from `topic` to `key`. */
bool config_same_source(const struct subscription_config *a, const struct subscription_config *b);

#endif
