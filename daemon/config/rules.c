#include "config/rules.h"

#include "base/memory.h"
#include "config/address.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/un.h>

#define MAX_SOCKET_PATH (sizeof((struct sockaddr_un){0}.sun_path) - 1)

struct scope {
    const struct document *document;
    const struct section *section; /* NULL if it was left out */
    struct error *err;
};

static bool is_given(const struct scope *scope, const char *key)
{
    const struct assignment *assignment = section_find(scope->section, key);
    return assignment && *assignment->text;
}

/* Blames the line of `key`, or its section's if it has none. Returns false. */
__attribute__((format(printf, 3, 4))) static bool refuse(const struct scope *scope, const char *key,
                                                         const char *format, ...)
{
    char cause[sizeof scope->err->text];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    const struct assignment *assignment = section_find(scope->section, key);
    const char *origin = assignment       ? assignment->origin
                         : scope->section ? scope->section->origin
                                          : scope->document->path;
    return error_set(scope->err, "%s: %s", origin, cause);
}

static bool needs(const struct scope *scope, const char *key, const char *other)
{
    return !is_given(scope, key) || is_given(scope, other) ||
           refuse(scope, key, "%s needs %s as well", key, other);
}

static bool apply_sidecar(const struct scope *scope, struct sidecar_config *sidecar)
{
    if (!sidecar->socket_mode)
        sidecar->socket_mode = sidecar->socket_group ? 0660 : 0600;
    if (strlen(sidecar->socket) > MAX_SOCKET_PATH)
        return refuse(scope, "socket", "socket is longer than the system's limit of %zu bytes",
                      MAX_SOCKET_PATH);
    size_t max_dir = MAX_SOCKET_PATH - strlen(CONFIG_ADMIN_SOCKET);
    if (strlen(sidecar->state_dir) > max_dir)
        return refuse(scope, "state_dir", "state_dir holds a socket, so it can be at most %zu bytes long",
                      max_dir);
    return true;
}

struct scheme {
    const char *name;
    enum broker_kind kind;
    bool tls;
};

static const struct scheme *find_scheme(struct span name, enum broker_kind kind)
{
    static const struct scheme schemes[] = {
        {"PLAINTEXT", BROKER_KAFKA, false}, {"SASL_PLAINTEXT", BROKER_KAFKA, false},
        {"SSL", BROKER_KAFKA, true},        {"SASL_SSL", BROKER_KAFKA, true},
        {"http", BROKER_ROCKETMQ, false},   {"https", BROKER_ROCKETMQ, true}};
    for (const struct scheme *scheme = schemes; scheme < schemes + ARRAY_COUNT(schemes); scheme++)
        if (scheme->kind == kind && strlen(scheme->name) == name.size &&
            !strncasecmp(scheme->name, name.data, name.size))
            return scheme;
    return nullptr;
}

/* Removes each address's scheme. The scheme sets `tls` unless the file does. */
static bool apply_schemes(const struct scope *scope, struct broker_config *broker)
{
    const struct scheme *previous = nullptr;
    for (size_t i = 0; i < broker->address.count; i++) {
        char *address = broker->address.words[i];
        struct span name;
        struct span host_and_port = address_split_scheme(span_of(address), &name);
        if (!name.size)
            continue;
        const struct scheme *scheme = find_scheme(name, broker->kind);
        if (!scheme)
            return refuse(
                scope, "address", "address: the prefix %.*s:// is not one of kind = %s; remove it, or use %s",
                (int)name.size, name.data, settings_broker_kinds[broker->kind],
                broker->kind == BROKER_KAFKA ? "PLAINTEXT://, SSL://, SASL_PLAINTEXT:// or SASL_SSL://"
                                             : "http:// or https://");
        if (is_given(scope, "tls") && scheme->tls != broker->tls)
            return refuse(scope, "address",
                          "address: the prefix %s:// contradicts tls = %s; remove one of them", scheme->name,
                          broker->tls ? "on" : "off");
        if (previous && scheme->tls != previous->tls)
            return refuse(scope, "address",
                          "address: the prefixes %s:// and %s:// disagree on tls; use one of them",
                          previous->name, scheme->name);
        previous = scheme;
        broker->tls = scheme->tls;
        broker->address.words[i] = span_dup(host_and_port);
        free(address);
    }
    return true;
}

static bool apply_broker(const struct scope *scope, struct broker_config *broker)
{
    static const char *const tls_files[] = {"tls_ca", "tls_cert", "tls_key"};
    if (broker->kind != BROKER_MEMORY && !broker->address.count && !broker->address_url)
        return refuse(scope, "address", "[broker] needs an address, such as address = 127.0.0.1:%s",
                      broker->kind == BROKER_KAFKA ? "9092" : "9876");
    if (broker->address.count && broker->address_url)
        return refuse(scope, "address_url", "give address or address_url, not both");
    if (!apply_schemes(scope, broker))
        return false;
    for (size_t i = 0; i < ARRAY_COUNT(tls_files); i++) {
        if (!broker->tls && is_given(scope, tls_files[i]))
            return refuse(scope, tls_files[i], "%s has no effect without tls = on", tls_files[i]);
    }
    if (broker->kind == BROKER_KAFKA && broker->username && !broker->sasl_mechanism)
        broker->sasl_mechanism = xstrdup("PLAIN");
    for (char *c = broker->sasl_mechanism; c && *c; c++)
        *c = (char)toupper((unsigned char)*c);
    return needs(scope, "username", "password") && needs(scope, "password", "username") &&
           needs(scope, "security_token", "username") && needs(scope, "tls_cert", "tls_key") &&
           needs(scope, "tls_key", "tls_cert");
}

/* What a broker takes as the name of a topic or a group. */
struct naming {
    const char *marks; /* allowed beside letters and digits; NULL allows anything */
    size_t max_bytes;
};

static const struct naming topic_namings[] = {
    [BROKER_ROCKETMQ] = {"_-%|", 127}, [BROKER_KAFKA] = {"_-.", 249}, [BROKER_MEMORY] = {"_-.%|", 249}};
static const struct naming group_namings[] = {
    [BROKER_ROCKETMQ] = {"_-%|", 255}, [BROKER_KAFKA] = {NULL, 255}, [BROKER_MEMORY] = {NULL, 255}};

static bool check_name(const struct scope *scope, const struct broker_config *broker,
                       const struct naming *namings, const char *key, const char *name, const char *suffix)
{
    const struct naming *naming = &namings[broker->kind];
    const char *advice = is_given(scope, key) ? "" : "; that is the default, so set poison_topic";
    size_t added = strlen(suffix) + (broker->namespace ? strlen(broker->namespace) + 1 : 0);
    if (strlen(name) + added > naming->max_bytes)
        return refuse(scope, key, "%s is too long: %s allows %zu bytes, and %zu are added to it%s", key,
                      settings_broker_kinds[broker->kind], naming->max_bytes, added, advice);
    for (const char *c = name; naming->marks && *c; c++) {
        if (!isalnum((unsigned char)*c) && !strchr(naming->marks, *c))
            return refuse(scope, key, "%s = %s: %s allows only ASCII letters, digits and %s%s", key, name,
                          settings_broker_kinds[broker->kind], naming->marks, advice);
    }
    return true;
}

static bool apply_keys(const struct scope *scope, enum broker_kind kind, struct subscription_config *sub)
{
    if (!is_given(scope, "key") && kind == BROKER_ROCKETMQ)
        return refuse(
            scope, "key",
            "[subscription %s] needs a key, since RocketMQ does not store what a producer ordered by; "
            "use json:/orderId, property:NAME, message or none",
            sub->name);
    if (!is_given(scope, "key"))
        sub->key.kind = KEY_MESSAGE;
    for (const struct key_source *source = &sub->key; source; source = source->next)
        if (source->kind == KEY_ID)
            return refuse(scope, "key", "key = id: use message, property:NAME, json:/pointer or none");
    if (sub->dedupe_key.kind == KEY_NONE)
        return refuse(scope, "dedupe_key", "dedupe_key = none: to turn it off, write dedupe_window = off");
    if (sub->order == ORDER_KEY && sub->key.kind == KEY_NONE)
        return refuse(scope, "order", "order = key needs a key, but key = none");
    return true;
}

static bool apply_subscription(const struct scope *scope, const struct broker_config *broker,
                               struct subscription_config *sub)
{
    if (!sub->poison_topic)
        sub->poison_topic = xprintf("%s_poison_%s", sub->topic, sub->group);
    sub->state_topic = xprintf("%s" CONFIG_STATE_SUFFIX, sub->poison_topic);
    sub->state_group = xprintf("%s" CONFIG_STATE_SUFFIX, sub->group);
    sub->archive_group = xprintf("%s_archive", sub->group);
    if (sub->sql && sub->tags.count)
        return refuse(scope, "sql", "give tags or sql, not both; SQL can test tags, as in TAGS = 'PAID'");
    if (sub->ack_deadline_min_ms > sub->ack_deadline_max_ms)
        return refuse(scope, is_given(scope, "ack_deadline_min") ? "ack_deadline_min" : "ack_deadline_max",
                      "ack_deadline_min is above ack_deadline_max");
    if (sub->retry_delay_max_ms && sub->retry_delay_max_ms < sub->retry_delay_ms)
        return refuse(scope, "retry_delay_max", "retry_delay_max is below retry_delay");
    return check_name(scope, broker, topic_namings, "topic", sub->topic, "") &&
           check_name(scope, broker, group_namings, "group", sub->group, CONFIG_STATE_SUFFIX) &&
           check_name(scope, broker, topic_namings, "poison_topic", sub->poison_topic, CONFIG_STATE_SUFFIX) &&
           apply_keys(scope, broker->kind, sub);
}

static bool same(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

/* `other` may be `sub` itself. Of two that clash, the later is blamed. */
static bool check_apart(const struct scope *scope, const struct subscription_config *sub,
                        const struct subscription_config *other)
{
    if (same(sub->poison_topic, other->topic) || same(sub->state_topic, other->topic))
        return refuse(
            scope, "poison_topic",
            "poison_topic = %s: %s is the topic that [subscription %s] reads; give it a topic of its own",
            sub->poison_topic, other->topic, other->name);
    if (other >= sub)
        return true;
    if (same(sub->group, other->group) || same(sub->group, other->state_group) ||
        same(sub->state_group, other->group))
        return refuse(scope, "group", "group = %s clashes with that of [subscription %s]; each needs its own",
                      sub->group, other->name);
    if (same(sub->poison_topic, other->poison_topic) || same(sub->poison_topic, other->state_topic) ||
        same(sub->state_topic, other->poison_topic))
        return refuse(scope, "poison_topic",
                      "poison_topic = %s clashes with that of [subscription %s]; each needs its own",
                      sub->poison_topic, other->name);
    return true;
}

static bool apply_alert(const struct scope *scope, const struct alert_config *alert)
{
    return !alert->secret || alert->format == ALERT_DINGTALK || alert->format == ALERT_FEISHU ||
           refuse(scope, "secret", "secret is only for format = dingtalk or feishu");
}

#define SCOPE(kind, name) (&(struct scope){document, document_section(document, kind, name), err})

bool rules_apply(struct config *config, const struct document *document, struct error *err)
{
    if (!document->count)
        return error_set(err, "%s: the file has no settings", document->path);
    bool ok = apply_sidecar(SCOPE(SECTION_SIDECAR, NULL), &config->sidecar) &&
              apply_broker(SCOPE(SECTION_BROKER, NULL), &config->broker);
    if (ok && !config->subscription_count)
        return error_set(err, "%s: there is no [subscription NAME] section", document->path);
    struct subscription_config *subs = config->subscriptions;
    for (size_t i = 0; ok && i < config->subscription_count; i++)
        ok = apply_subscription(SCOPE(SECTION_SUBSCRIPTION, subs[i].name), &config->broker, &subs[i]);
    for (size_t i = 0; ok && i < config->subscription_count; i++) {
        const struct scope *scope = SCOPE(SECTION_SUBSCRIPTION, subs[i].name);
        for (size_t j = 0; ok && j < config->subscription_count; j++)
            ok = check_apart(scope, &subs[i], &subs[j]);
    }
    for (size_t i = 0; ok && i < config->alert_count; i++)
        ok = apply_alert(SCOPE(SECTION_ALERT, config->alerts[i].name), &config->alerts[i]);
    return ok;
}
