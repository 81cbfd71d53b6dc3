#include "broker/kafka/settings.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum {
    ADMIN = 1 << KAFKA_ADMIN,
    PRODUCER = 1 << KAFKA_PRODUCER,
    FETCHER = 1 << KAFKA_FETCHER,
    MEMBER = 1 << KAFKA_MEMBER,
    ALL = ADMIN | PRODUCER | FETCHER | MEMBER,
};

static const struct {
    unsigned roles;
    const char *name;
    const char *value;
} defaults[] = {
    {ALL, "allow.auto.create.topics", "false"},
    {ALL, "log.queue", "true"},
    {ALL, "socket.nagle.disable", "true"},
    {ALL, "socket.keepalive.enable", "true"},
    {ALL, "socket.timeout.ms", "10000"},
    {ALL, "socket.connection.setup.timeout.ms", "10000"},
    {ALL, "reconnect.backoff.max.ms", "1000"},
    {ALL, "topic.metadata.refresh.interval.ms", "5000"},
    {ALL, "metadata.max.age.ms", "900000"},
    {ALL, "topic.metadata.propagation.max.ms", "0"},
    {ALL, "enable.metrics.push", "false"},
    {ALL, "isolation.level", "read_committed"},
    {PRODUCER, "enable.idempotence", "true"},
    {PRODUCER, "acks", "all"},
    {PRODUCER, "linger.ms", "1"},
    {PRODUCER, "message.timeout.ms", "8000"},
    {PRODUCER, "message.max.bytes", "100000000"},
    {PRODUCER, "batch.size", "524288"},
    /* A record may fit its source topic only when compressed, and every consumer can read gzip. */
    {PRODUCER, "compression.codec", "gzip"},
    {ADMIN | FETCHER | MEMBER, "enable.auto.commit", "false"},
    {FETCHER | MEMBER, "enable.auto.offset.store", "false"},
    {FETCHER, "auto.offset.reset", "error"},
    {FETCHER, "enable.partition.eof", "true"},
    {FETCHER, "check.crcs", "true"},
    {FETCHER, "message.max.bytes", "1000"}, /* the least; fetch.max.bytes may not be below it */
    {FETCHER, "fetch.error.backoff.ms", "100"},
    {FETCHER, "fetch.queue.backoff.ms", "5"},
    {MEMBER, "partition.assignment.strategy", "cooperative-sticky"},
    {MEMBER, "coordinator.query.interval.ms", "3000"},
    {MEMBER, "session.timeout.ms", "10000"},
    {MEMBER, "heartbeat.interval.ms", "200"},
};

/* Patterns, matched after any "topic." in front, which librdkafka also ignores. */
static const struct {
    const char *pattern;
    const char *why;
} refusals[] = {
    {"*auto.commit*", "only acknowledged messages may be committed"},
    {"*offset.store*", "only acknowledged messages may be committed"},
    {"auto.offset.reset", "it would skip messages in silence; use `start`"},
    {"enable.partition.eof", "the sidecar needs it to see the end of a partition"},
    {"*acks", "a poisoned message must be stored on every in-sync replica"},
    {"enable.idempotence", "poisoned messages must be stored once, in order"},
    {"enable.gapless.guarantee", "the sidecar repeats failed writes itself"},
    {"transaction*", "the sidecar's writes are not transactional"},
    {"delivery.*", "the sidecar must learn the outcome of each write in time"},
    {"message.timeout.ms", "the sidecar must learn the outcome of each write in time"},
    {"queuing.strategy", "poisoned messages must be stored in order"},
    {"allow.auto.create.topics", "the sidecar never creates topics; use `mq-sidecar init`"},
    {"queued.*", "it follows from buffer_memory"},
    {"*fetch.*bytes", "it follows from buffer_memory"},
    {"*message.max.bytes", "it follows from buffer_memory and the topic's own limit"},
    {"fetch.wait.max.ms", "idle partitions would delay busy ones"},
    {"group.id", "use the subscription's `group`"},
    {"group.instance.id", "use `instance_id`"},
    {"group.protocol*", "leases rely on the classic group protocol"},
    {"group.remote.assignor", "leases rely on the classic group protocol"},
    {"client.id", "sidecars recognise each other by it"},
    {"bootstrap.servers", "use `address`"},
    {"metadata.broker.list", "use `address`"},
    {"security.protocol", "use `tls` and `sasl_mechanism`"},
    {"sasl.mechanism*", "use `sasl_mechanism`"},
    {"sasl.username", "use `username`"},
    {"sasl.password", "use `password`"},
    {"enabled_events", "the sidecar needs its own"},
    {"statistics.interval.ms", "the sidecar has metrics of its own"},
    {"log.queue", "librdkafka's lines go through the sidecar's log"},
};

void kafka_set(rd_kafka_conf_t *conf, const char *name, const char *value)
{
    char ignored[128];
    (void)rd_kafka_conf_set(conf, name, value, ignored, sizeof ignored);
}

void kafka_set_int(rd_kafka_conf_t *conf, const char *name, int64_t value)
{
    char text[24];
    (void)snprintf(text, sizeof text, "%" PRId64, value);
    kafka_set(conf, name, text);
}

int64_t kafka_get_int(const rd_kafka_conf_t *conf, const char *name)
{
    char text[24] = "";
    size_t size = sizeof text;
    int64_t value = 0;
    (void)rd_kafka_conf_get(conf, name, text, &size);
    (void)span_to_int(span_of(text), &value);
    return value;
}

static bool set_given(rd_kafka_conf_t *conf, const char *name, const char *value, struct error *err)
{
    return !value || rd_kafka_conf_set(conf, name, value, err->text, sizeof err->text) == RD_KAFKA_CONF_OK;
}

static bool set_security(rd_kafka_conf_t *conf, const struct broker_config *config, struct error *err)
{
    static const char *const protocols[2][2] = {{"plaintext", "ssl"}, {"sasl_plaintext", "sasl_ssl"}};
    const char *mechanism = config->sasl_mechanism ? config->sasl_mechanism
                            : config->username     ? "PLAIN"
                                                   : NULL;
    /* Stated either way, since the default differs between versions. */
    kafka_set(conf, "ssl.endpoint.identification.algorithm", config->tls_verify ? "https" : "none");
    kafka_set(conf, "enable.ssl.certificate.verification", config->tls_verify ? "true" : "false");
    return set_given(conf, "security.protocol", protocols[mechanism != NULL][config->tls], err) &&
           set_given(conf, "sasl.mechanisms", mechanism, err) &&
           set_given(conf, "sasl.username", config->username, err) &&
           set_given(conf, "sasl.password", config->password, err) &&
           set_given(conf, "ssl.ca.location", config->tls_ca, err) &&
           set_given(conf, "ssl.certificate.location", config->tls_cert, err) &&
           set_given(conf, "ssl.key.location", config->tls_key, err);
}

static bool pass_through(rd_kafka_conf_t *conf, const char *name, const char *value, struct error *err)
{
    const char *bare = span_starts(span_of(name), SPAN("topic.")) ? name + strlen("topic.") : name;
    for (size_t i = 0; i < ARRAY_COUNT(refusals); i++)
        if (fnmatch(refusals[i].pattern, bare, 0) == 0)
            return error_set(err, "librdkafka.%s cannot be set: %s", name, refusals[i].why);
    return set_given(conf, name, value, err) ||
           error_wrap(err, "librdkafka.%s is refused by librdkafka %s", name, rd_kafka_version_str());
}

static bool check_session(const rd_kafka_conf_t *conf, struct error *err)
{
    if (kafka_get_int(conf, "session.timeout.ms") < BROKER_LEASE_MS + 1000)
        return error_set(err, "librdkafka.session.timeout.ms must be at least %d, to outlast a lease",
                         BROKER_LEASE_MS + 1000);
    if (kafka_get_int(conf, "heartbeat.interval.ms") < 200)
        return error_set(
            err, "librdkafka.heartbeat.interval.ms must be at least 200: commits go between heartbeats");
    if (kafka_get_int(conf, "heartbeat.interval.ms") > 1000)
        return error_set(err, "librdkafka.heartbeat.interval.ms must be at most 1000, or leases would lapse");
    if (kafka_get_int(conf, "max.poll.interval.ms") < kafka_get_int(conf, "session.timeout.ms"))
        return error_set(err, "librdkafka.max.poll.interval.ms must be at least session.timeout.ms");
    return true;
}

rd_kafka_conf_t *kafka_settings(const struct kafka *kafka, enum kafka_role role, struct error *err)
{
    const struct broker_config *config = kafka->config;
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    for (size_t i = 0; i < ARRAY_COUNT(defaults); i++)
        if (defaults[i].roles & 1U << role)
            kafka_set(conf, defaults[i].name, defaults[i].value);
    kafka_set(conf, "client.id", kafka->client_id ? kafka->client_id : BROKER_SIDECAR_PREFIX "command");
    /* In a client with no group, librdkafka follows a null pointer when it asks for any group's offsets and
     * the coordinator has moved. */
    if (role == KAFKA_ADMIN)
        kafka_set(conf, "group.id", kafka->admin_group);
    rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_LOG | RD_KAFKA_EVENT_ERROR |
                                       (role == KAFKA_PRODUCER ? RD_KAFKA_EVENT_DR : 0) |
                                       (role == KAFKA_MEMBER ? RD_KAFKA_EVENT_REBALANCE : 0));

    bool ok = set_security(conf, config, err);
    for (size_t i = 0; ok && i < config->librdkafka_names.count; i++)
        ok = pass_through(conf, config->librdkafka_names.words[i], config->librdkafka_values.words[i], err);
    if (ok && (role != KAFKA_MEMBER || check_session(conf, err)))
        return conf;
    rd_kafka_conf_destroy(conf);
    return NULL;
}

/* With these, merely making a client runs kinit or asks for a token. */
static bool logs_in_at_once(const struct broker_config *config)
{
    return config->sasl_mechanism && (strcasecmp(config->sasl_mechanism, "GSSAPI") == 0 ||
                                      strcasecmp(config->sasl_mechanism, "OAUTHBEARER") == 0);
}

static bool check_role(const struct kafka *kafka, enum kafka_role role, struct error *err)
{
    rd_kafka_conf_t *conf = kafka_settings(kafka, role, err);
    if (!conf)
        return false;
    if (logs_in_at_once(kafka->config)) {
        rd_kafka_conf_destroy(conf);
        return true;
    }
    if (role == KAFKA_MEMBER)
        kafka_set(conf, "group.id", "check");
    /* It has no bootstrap servers, so it connects to nothing. */
    rd_kafka_t *trial = rd_kafka_new(role == KAFKA_PRODUCER ? RD_KAFKA_PRODUCER : RD_KAFKA_CONSUMER, conf,
                                     err->text, sizeof err->text);
    if (!trial) {
        rd_kafka_conf_destroy(conf);
        return error_wrap(err, "librdkafka %s refuses the [broker] settings", rd_kafka_version_str());
    }
    rd_kafka_destroy_flags(trial, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    return true;
}

bool kafka_settings_check(const struct kafka *kafka, struct error *err)
{
    const struct broker_config *config = kafka->config;
    if (!config->tls && !config->sasl_mechanism && !config->username && !config->librdkafka_names.count)
        return true;
    return check_role(kafka, KAFKA_MEMBER, err) && check_role(kafka, KAFKA_PRODUCER, err);
}
