#include "config/settings.h"

#include "base/memory.h"
#include "base/spelling.h"

#include <strings.h>

#define SIDECAR(field) .offset = offsetof(struct sidecar_config, field)
#define BROKER(field) .offset = offsetof(struct broker_config, field)
#define SUBSCRIPTION(field) .offset = offsetof(struct subscription_config, field)
#define ALERT(field) .offset = offsetof(struct alert_config, field)
#define APOLLO(field) .offset = offsetof(struct apollo_config, field)

#define SECOND INT64_C(1000)
#define HOUR (3600 * SECOND)
#define DAY (24 * HOUR)
#define YEAR (365 * DAY)
#define MIB (INT64_C(1) << 20)
#define MILLION INT64_C(1000000)

enum { MAX_SECTION_SETTINGS = 64 };

const char *const settings_broker_kinds[] = {"rocketmq", "kafka", "memory", NULL};
static const char *const log_levels[] = {"debug", "info", "warning", "error", NULL};
static const char *const log_formats[] = {"text", "json", NULL};
const char *const settings_orders[] = {"queue", "key", "none", NULL};
const char *const settings_after_poisons[] = {"hold-key", "continue", "halt", NULL};
static const char *const breaker_actions[] = {"pause", "divert", NULL};
static const char *const alert_formats[] = {"json", "wecom", "dingtalk", "feishu", "slack", NULL};

static const struct setting sidecar_settings[] = {
    {"socket", TYPE_TEXT, SIDECAR(socket), .fallback = "/run/mq-sidecar/sidecar.sock",
     .flags = SETTING_RESTART, .help = "The Unix socket that apps connect to."},
    {"socket_mode", TYPE_MODE, SIDECAR(socket_mode), .derived = "`0600`, or `0660` with `socket_group`",
     .min = 0600, .max = 0777, .flags = SETTING_RESTART,
     .help = "The socket's permissions. Whoever may write to it can consume messages."},
    {"socket_group", TYPE_TEXT, SIDECAR(socket_group), .flags = SETTING_RESTART,
     .help = "The socket's group, by name or number, for apps that run as another user."},
    {"state_dir", TYPE_TEXT, SIDECAR(state_dir), .fallback = "/var/lib/mq-sidecar", .flags = SETTING_RESTART,
     .help = "Holds the client id, the admin socket, broadcast offsets and Apollo's last values. One for "
             "each daemon."},
    {"http", TYPE_LISTEN, SIDECAR(http), .fallback = "127.0.0.1:9464", .zero_word = "off",
     .flags = SETTING_RESTART,
     .help = "Where `/metrics`, `/healthz`, `/readyz` and the status page are served, read-only."},
    {"buffer_memory", TYPE_SIZE, SIDECAR(buffer_memory_bytes), .fallback = "32MiB", .min = MIB,
     .max = 65536 * MIB, .flags = SETTING_RESTART,
     .help = "The bound on buffered messages and open cases, over all subscriptions."},
    {"shutdown_timeout", TYPE_DURATION, SIDECAR(shutdown_timeout_ms), .fallback = "25s", .min = 100,
     .max = HOUR,
     .help = "How long SIGTERM waits for handlers and commits. Keep it below the supervisor's grace "
             "period."},
    {"log_level", TYPE_CHOICE, SIDECAR(log_level), .fallback = "info", .choices = log_levels,
     .help = "The least that is logged."},
    {"log_format", TYPE_CHOICE, SIDECAR(log_format), .fallback = "text", .choices = log_formats,
     .help = "The form of log lines, which go to standard error."},
    {0},
};

static const struct setting broker_settings[] = {
    {"kind", TYPE_CHOICE, BROKER(kind), .fallback = "rocketmq", .choices = settings_broker_kinds,
     .flags = SETTING_RESTART, .help = "`memory` is a broker inside the daemon, for testing apps."},
    {"address", TYPE_ADDRESSES, BROKER(address), .flags = SETTING_RESTART,
     .help = "Name servers or bootstrap servers. Required, except with `address_url` or `kind = memory`. "
             "Each may have a prefix such as `PLAINTEXT://`, `SASL_SSL://` or `http://`, which sets `tls` "
             "and must not contradict it."},
    {"address_url", TYPE_URL, BROKER(address_url), .flags = SETTING_RESTART | SETTING_SECRET,
     .brokers = FOR_ROCKETMQ, .help = "Where to ask for the name servers, in place of `address`."},
    {"namespace", TYPE_TEXT, BROKER(namespace), .flags = SETTING_RESTART, .brokers = FOR_ROCKETMQ,
     .help = "Put in front of every topic and group, as the Java client does."},
    {"proxy", TYPE_SWITCH, BROKER(proxy), .fallback = "off", .flags = SETTING_RESTART,
     .brokers = FOR_ROCKETMQ, .help = "`address` is a 5.x proxy's Remoting port."},
    {"trace_topic", TYPE_TEXT, BROKER(trace_topic), .flags = SETTING_RESTART, .brokers = FOR_ROCKETMQ,
     .help = "Turns message trace on. The usual topic is `RMQ_SYS_TRACE_TOPIC`."},
    {"username", TYPE_TEXT, BROKER(username), .flags = SETTING_RESTART, .brokers = FOR_ROCKETMQ | FOR_KAFKA,
     .help = "RocketMQ's access key, or the SASL user."},
    {"password", TYPE_TEXT, BROKER(password), .flags = SETTING_RESTART | SETTING_SECRET,
     .brokers = FOR_ROCKETMQ | FOR_KAFKA, .help = "RocketMQ's secret key, or the SASL password."},
    {"security_token", TYPE_TEXT, BROKER(security_token), .flags = SETTING_RESTART | SETTING_SECRET,
     .brokers = FOR_ROCKETMQ, .help = "The token that comes with temporary credentials."},
    {"sasl_mechanism", TYPE_TEXT, BROKER(sasl_mechanism), .derived = "`PLAIN` with a `username`",
     .flags = SETTING_RESTART, .brokers = FOR_KAFKA,
     .help = "Such as `PLAIN`, `SCRAM-SHA-256` or `SCRAM-SHA-512`."},
    {"instance_id", TYPE_TEXT, BROKER(instance_id), .flags = SETTING_RESTART, .brokers = FOR_KAFKA,
     .help = "Turns static membership on. It must differ for each sidecar, as a pod's name does."},
    {"tls", TYPE_SWITCH, BROKER(tls), .fallback = "off", .flags = SETTING_RESTART,
     .brokers = FOR_ROCKETMQ | FOR_KAFKA, .help = "Encrypts connections to the broker."},
    {"tls_verify", TYPE_SWITCH, BROKER(tls_verify), .fallback = "on", .flags = SETTING_RESTART,
     .brokers = FOR_ROCKETMQ | FOR_KAFKA, .help = "Checks the server's certificate and name."},
    {"tls_ca", TYPE_TEXT, BROKER(tls_ca), .derived = "the system's", .flags = SETTING_RESTART,
     .brokers = FOR_ROCKETMQ | FOR_KAFKA, .help = "A PEM file of the certificates to trust."},
    {"tls_cert", TYPE_TEXT, BROKER(tls_cert), .flags = SETTING_RESTART, .brokers = FOR_ROCKETMQ | FOR_KAFKA,
     .help = "A PEM file with the client certificate."},
    {"tls_key", TYPE_TEXT, BROKER(tls_key), .flags = SETTING_RESTART, .brokers = FOR_ROCKETMQ | FOR_KAFKA,
     .help = "A PEM file with its private key."},
    {"queues", TYPE_COUNT, BROKER(queues), .fallback = "4", .min = 1, .max = 4096, .flags = SETTING_RESTART,
     .brokers = FOR_MEMORY, .help = "How many queues each topic has."},
    {"librdkafka.NAME", TYPE_PASSED, BROKER(librdkafka_names), .flags = SETTING_RESTART, .brokers = FOR_KAFKA,
     .help = "Any of librdkafka's own settings. Those that would break a promise are refused."},
    {0},
};

static const struct setting subscription_settings[] = {
    {"topic", TYPE_TEXT, SUBSCRIPTION(topic), .flags = SETTING_SOURCE | SETTING_REQUIRED,
     .help = "The topic to read."},
    {"group", TYPE_TEXT, SUBSCRIPTION(group), .flags = SETTING_SOURCE | SETTING_REQUIRED,
     .help = "The consumer group. Each subscription needs its own."},
    {"poison_topic", TYPE_TEXT, SUBSCRIPTION(poison_topic), .derived = "`<topic>_poison_<group>`",
     .flags = SETTING_SOURCE,
     .help = "Where poisoned and held messages are stored. Their bookkeeping goes to "
             "`<poison_topic>_state`."},
    {"tags", TYPE_TAGS, SUBSCRIPTION(tags), .fallback = "*", .zero_word = "*", .flags = SETTING_SOURCE,
     .help = "The tags to read. Messages with other tags are passed over."},
    {"sql", TYPE_FILTER, SUBSCRIPTION(sql), .flags = SETTING_SOURCE, .brokers = FOR_ROCKETMQ,
     .help = "An SQL92 filter, in place of `tags`."},
    {"broadcast", TYPE_SWITCH, SUBSCRIPTION(broadcast), .fallback = "off", .flags = SETTING_SOURCE,
     .brokers = FOR_ROCKETMQ,
     .help = "Every sidecar gets every message, and keeps its offsets in `state_dir`."},
    {"key", TYPE_KEY, SUBSCRIPTION(key), .derived = "required on RocketMQ, else `message`",
     .flags = SETTING_SOURCE,
     .help = "What messages are ordered and held by: `message`, `property:NAME`, `json:/pointer` or "
             "`none`. `message` is Kafka's record key, or RocketMQ's `__SHARDINGKEY`, else the first of "
             "`KEYS`, else `SHARDING_KEY`. Of several alternatives, the first that finds a key "
             "counts."},
    {"start", TYPE_POSITION, SUBSCRIPTION(start), .fallback = "earliest",
     .help = "Where a group with no offset begins."},
    {"order", TYPE_CHOICE, SUBSCRIPTION(order), .fallback = "queue", .choices = settings_orders,
     .help = "One delivery at a time for each queue, for each key, or with no such limit. A change drains "
             "first."},
    {"batch", TYPE_COUNT, SUBSCRIPTION(batch), .fallback = "1", .min = 1, .max = CONFIG_MAX_BATCH,
     .help = "The most messages in one delivery. A batch never waits to fill up."},
    {"rate_limit", TYPE_COUNT, SUBSCRIPTION(rate_limit), .fallback = "off", .zero_word = "off", .min = 1,
     .max = 100 * MILLION, .help = "The most messages a second that this sidecar delivers."},
    {"ack_deadline", TYPE_DURATION, SUBSCRIPTION(ack_deadline_ms), .fallback = "3s", .zero_word = "auto",
     .min = 10, .max = DAY,
     .help = "A delivery unanswered for this long is cancelled and poisoned. `auto` follows the handler's "
             "recent latency."},
    {"ack_deadline_min", TYPE_DURATION, SUBSCRIPTION(ack_deadline_min_ms), .fallback = "1s", .min = 10,
     .max = DAY, .help = "The floor of `ack_deadline = auto`."},
    {"ack_deadline_max", TYPE_DURATION, SUBSCRIPTION(ack_deadline_max_ms), .fallback = "30s", .min = 10,
     .max = DAY, .help = "Its ceiling."},
    {"max_extension", TYPE_DURATION, SUBSCRIPTION(max_extension_ms), .fallback = "5m", .max = DAY,
     .help = "How much an app can add to one deadline with Extend."},
    {"slow_handler", TYPE_DURATION, SUBSCRIPTION(slow_handler_ms), .fallback = "auto", .zero_word = "auto",
     .min = 1, .max = DAY,
     .help = "A delivery that takes longer is logged as slow. `auto` is half the deadline."},
    {"stuck_timeout", TYPE_DURATION, SUBSCRIPTION(stuck_timeout_ms), .fallback = "60s", .min = 100,
     .max = DAY,
     .help = "An app whose slots all hold cancelled deliveries for this long no longer keeps the sidecar in "
             "its group."},
    {"retries", TYPE_COUNT, SUBSCRIPTION(retries), .fallback = "3", .max = MILLION,
     .help = "How often a failed message is tried again before it is poisoned."},
    {"retry_delay", TYPE_DURATION, SUBSCRIPTION(retry_delay_ms), .fallback = "1s", .max = DAY,
     .help = "The wait before a retry."},
    {"retry_delay_max", TYPE_DURATION, SUBSCRIPTION(retry_delay_max_ms), .fallback = "off",
     .zero_word = "off", .min = 1, .max = DAY,
     .help = "When set, the wait doubles with each retry, up to this."},
    {"after_poison", TYPE_CHOICE, SUBSCRIPTION(after_poison), .fallback = "hold-key",
     .choices = settings_after_poisons,
     .help = "Later messages with a poisoned message's key are held behind it, or delivered as usual, or "
             "the whole queue waits until the case closes."},
    {"max_held", TYPE_COUNT, SUBSCRIPTION(max_held), .fallback = "100000", .min = 1, .max = 100 * MILLION,
     .help = "The most messages held behind poisoned ones. Past it a queue waits."},
    {"sideline_tags", TYPE_TAGS, SUBSCRIPTION(sideline_tags),
     .help = "Messages with these tags are poisoned without being delivered."},
    {"replay_every", TYPE_DURATION, SUBSCRIPTION(replay_every_ms), .fallback = "5m", .zero_word = "never",
     .min = 10, .max = YEAR, .help = "How often a poisoned message is replayed with nobody asking."},
    {"replay_limit", TYPE_COUNT, SUBSCRIPTION(replay_limit), .fallback = "3", .max = 10000,
     .help = "After this many failed replays a case waits for a person."},
    {"replay_window", TYPE_DURATION, SUBSCRIPTION(replay_window_ms), .fallback = "24h", .min = 10,
     .max = YEAR, .help = "A case that has been open for this long waits for a person."},
    {"replay_concurrency", TYPE_COUNT, SUBSCRIPTION(replay_concurrency), .fallback = "4", .min = 1,
     .max = 10000, .help = "The most replays at once."},
    {"replay_rate", TYPE_COUNT, SUBSCRIPTION(replay_rate), .fallback = "off", .zero_word = "off", .min = 1,
     .max = 100 * MILLION, .help = "The most messages replayed in a second."},
    {"replay_first", TYPE_TAGS, SUBSCRIPTION(replay_first),
     .help = "Tags that are replayed before others, most urgent first."},
    {"case_expiry", TYPE_DURATION, SUBSCRIPTION(case_expiry_ms), .fallback = "never", .zero_word = "never",
     .min = 100, .max = YEAR,
     .help = "Drops a poisoned message, on the record, this long after it was poisoned."},
    {"rewrite_after", TYPE_DURATION, SUBSCRIPTION(rewrite_after_ms), .fallback = "12h", .min = SECOND,
     .max = YEAR,
     .help = "Open copies and records are written again at this age. Keep it well below the broker's "
             "retention."},
    {"breaker_failures", TYPE_COUNT, SUBSCRIPTION(breaker_failures), .fallback = "5", .zero_word = "auto",
     .min = 1, .max = 1000 * MILLION,
     .help = "How many messages in a row must fail for the breaker to act. `auto` learns the usual level "
             "from recent traffic."},
    {"breaker_window", TYPE_DURATION, SUBSCRIPTION(breaker_window_ms), .fallback = "5m", .min = 100,
     .max = DAY, .help = "How long a failure counts."},
    {"breaker_open_time", TYPE_DURATION, SUBSCRIPTION(breaker_open_time_ms), .fallback = "10s", .min = 10,
     .max = DAY, .help = "How long the breaker stays open before it probes."},
    {"breaker_probe", TYPE_PERCENT, SUBSCRIPTION(breaker_probe_percent), .fallback = "20%", .min = 1,
     .max = 100, .help = "The share of the apps' slots that probes use; at least one."},
    {"breaker_ratio", TYPE_PERCENT, SUBSCRIPTION(breaker_ratio_percent), .fallback = "off",
     .zero_word = "off", .min = 1, .max = 100,
     .help = "Also opens the breaker when this share of the deliveries in the window failed or were slow."},
    {"breaker_action", TYPE_CHOICE, SUBSCRIPTION(breaker_action), .fallback = "pause",
     .choices = breaker_actions,
     .help = "While open, stop delivering, or send the stream to the poison topic (within `max_held`) and "
             "replay it on closing."},
    {"dedupe_window", TYPE_DURATION, SUBSCRIPTION(dedupe_window_ms), .fallback = "off", .zero_word = "off",
     .min = 10, .max = YEAR,
     .help = "Skips a message whose `dedupe_key` was acked on its queue within this time."},
    {"dedupe_key", TYPE_KEY, SUBSCRIPTION(dedupe_key), .fallback = "id",
     .help =
         "What makes two messages the same: `id` (with the same tag and body), `message`, `property:NAME` or "
         "`json:/pointer`."},
    {"trace_property", TYPE_TEXT, SUBSCRIPTION(trace_property), .fallback = "traceparent",
     .help = "The message property that holds the trace id, for logs and alerts."},
    {0},
};

static const struct setting alert_settings[] = {
    {"format", TYPE_CHOICE, ALERT(format), .fallback = "json", .choices = alert_formats,
     .help = "The service behind the webhook."},
    {"url", TYPE_URL, ALERT(url), .flags = SETTING_REQUIRED | SETTING_SECRET, .help = "The webhook."},
    {"secret", TYPE_TEXT, ALERT(secret), .flags = SETTING_SECRET,
     .help = "A DingTalk or Feishu robot's signing secret."},
    {"remind_every", TYPE_DURATION, ALERT(remind_every_ms), .fallback = "1h", .zero_word = "never",
     .min = SECOND, .max = YEAR, .help = "How often cases that still need a person are recalled."},
    {0},
};

static const struct setting apollo_settings[] = {
    {"url", TYPE_URLS, APOLLO(url), .flags = SETTING_RESTART | SETTING_REQUIRED,
     .help = "Config services, tried in turn."},
    {"app_id", TYPE_TEXT, APOLLO(app_id), .flags = SETTING_RESTART | SETTING_REQUIRED,
     .help = "The application in Apollo."},
    {"cluster", TYPE_TEXT, APOLLO(cluster), .fallback = "default", .flags = SETTING_RESTART,
     .help = "Its cluster."},
    {"namespace", TYPE_TEXT, APOLLO(namespace), .fallback = "application", .flags = SETTING_RESTART,
     .help = "A namespace in properties format."},
    {"secret", TYPE_TEXT, APOLLO(secret), .flags = SETTING_RESTART | SETTING_SECRET,
     .help = "The application's access key, if it has one."},
    {0},
};

_Static_assert(ARRAY_COUNT(subscription_settings) <= MAX_SECTION_SETTINGS, "the longest table fits");

const struct section_type section_types[SECTION_COUNT] = {
    [SECTION_SIDECAR] = {"sidecar", 0, sidecar_settings},
    [SECTION_BROKER] = {"broker", 0, broker_settings},
    [SECTION_SUBSCRIPTION] = {"subscription", CONFIG_MAX_SUBSCRIPTIONS, subscription_settings},
    [SECTION_ALERT] = {"alert", CONFIG_MAX_ALERTS, alert_settings},
    [SECTION_APOLLO] = {"apollo", 0, apollo_settings},
};

const struct setting *settings_find(enum section_kind kind, const char *key)
{
    size_t prefix = strlen(SETTINGS_PASSED_PREFIX);
    bool passed = strncasecmp(key, SETTINGS_PASSED_PREFIX, prefix) == 0 && key[prefix];
    for (const struct setting *setting = section_types[kind].settings; setting->key; setting++) {
        if (passed ? setting->type == TYPE_PASSED : spelling_same(key, setting->key))
            return setting;
    }
    return NULL;
}

/* What the brokers' own clients call some of these. */
static const char *find_by_other_name(const char *key)
{
    static const char *const names[][2] = {
        {"namesrv", "address"},   {"name_server", "address"}, {"nameserver", "address"},
        {"bootstrap", "address"}, {"access", "username"},     {"secret", "password"},
        {"ssl", "tls"},           {"webhook", "url"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        if (strncasecmp(key, names[i][0], strlen(names[i][0])) == 0)
            return names[i][1];
    }
    return NULL;
}

bool settings_explain_unknown(enum section_kind kind, const char *key, struct error *err)
{
    for (enum section_kind other = 0; other < SECTION_COUNT; other++) {
        if (settings_find(other, key))
            return error_set(err, "%s belongs in [%s%s], not in [%s]", key, section_types[other].word,
                             section_types[other].max_named ? " NAME" : "", section_types[kind].word);
    }
    const char *keys[MAX_SECTION_SETTINGS] = {0};
    for (size_t i = 0; section_types[kind].settings[i].key; i++)
        keys[i] = section_types[kind].settings[i].key;
    const char *likely = find_by_other_name(key);
    if (!likely || !settings_find(kind, likely))
        likely = spelling_likely(key, keys);
    error_set(err, "[%s] has no setting %s", section_types[kind].word, key);
    if (likely)
        return error_set(err, "%s; did you mean %s?", err->text, likely);
    return error_set(err, "%s; `mq-sidecar settings --markdown` lists them", err->text);
}

bool settings_is_secret(const struct setting *setting, const char *key)
{
    static const char *const signs[] = {"password", "passphrase", "secret", "username",
                                        ".pem",     ".config",    "private"};
    bool secret = setting->flags & SETTING_SECRET;
    for (size_t i = 0; setting->type == TYPE_PASSED && i < ARRAY_COUNT(signs); i++)
        secret = secret || strcasestr(key, signs[i]);
    return secret;
}

bool settings_applies(const struct setting *setting, enum broker_kind kind)
{
    return !setting->brokers || setting->brokers & (1U << kind);
}
