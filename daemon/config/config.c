#include "config/config.h"

#include "base/memory.h"
#include "base/text.h"
#include "config/field.h"
#include "config/parts.h"
#include "config/reader.h"
#include "config/rules.h"

#include <stdlib.h>
#include <strings.h>

enum { MAX_QUOTED_BYTES = 120 };

static bool check_text(const struct assignment *assignment, struct error *err)
{
    if (assignment->problem)
        return error_set(err, "%s", assignment->problem);
    if (!text_is_utf8(span_of(assignment->text)))
        return error_set(err, "the value is not UTF-8; save the file as UTF-8");
    /* librdkafka takes whole PEM files as values. */
    for (const char *c = assignment->text; assignment->setting->type != TYPE_PASSED && *c; c++) {
        if (((unsigned char)*c < ' ' && *c != '\t') || *c == 0x7F)
            return error_set(err, "the value holds a line break or a control character");
    }
    return true;
}

static bool assign(const struct assignment *assignment, void *fields, struct error *err)
{
    const struct setting *setting = assignment->setting;
    if (!check_text(assignment, err))
        return false;
    if (setting->type == TYPE_PASSED) {
        struct broker_config *broker = fields;
        word_list_add(&broker->librdkafka_names, span_of(assignment->key + strlen(SETTINGS_PASSED_PREFIX)));
        word_list_add(&broker->librdkafka_values, span_of(assignment->text));
        return true;
    }
    if (*assignment->text)
        return field_parse(setting, fields, assignment->text, err);
    /* Templates leave optional settings empty. With a default, though, that is more likely a mistake. */
    return !(setting->fallback || setting->flags & SETTING_REQUIRED) || error_set(err, "the value is empty");
}

static bool blame(const struct assignment *assignment, struct error *err)
{
    bool hide = !*assignment->text || settings_is_secret(assignment->setting, assignment->key) ||
                assignment->setting->type == TYPE_URLS ||
                (assignment->setting->type == TYPE_ADDRESSES && strchr(assignment->text, '@'));
    char *shown = text_printable(span_of(hide ? "" : assignment->text), MAX_QUOTED_BYTES);
    error_wrap(err, "%s: %s%s%s", assignment->origin, assignment->key, hide ? "" : " = ", shown);
    free(shown);
    return false;
}

/* `section` is NULL if it was left out. */
static bool fill(struct part part, const struct section *section, struct error *err)
{
    for (size_t i = 0; section && i < section->count; i++) {
        if (!assign(&section->assignments[i], part.fields, err))
            return blame(&section->assignments[i], err);
    }
    for (const struct setting *setting = section_types[part.kind].settings; setting->key; setting++) {
        if (section_find(section, setting->key))
            continue;
        if (section && setting->flags & SETTING_REQUIRED)
            return error_set(err, "%s: [%s%s%s] needs %s", section->origin, section_types[part.kind].word,
                             part.name ? " " : "", part.name ? part.name : "", setting->key);
        if (setting->fallback && !field_parse(setting, part.fields, setting->fallback, err))
            return false;
    }
    return true;
}

static bool check_broker_kind(const struct section *section, enum broker_kind kind, struct error *err)
{
    for (size_t i = 0; section && i < section->count; i++) {
        const struct assignment *assignment = &section->assignments[i];
        if (*assignment->text && !settings_applies(assignment->setting, kind))
            return error_set(err, "%s: %s does not apply to kind = %s", assignment->origin, assignment->key,
                             settings_broker_kinds[kind]);
    }
    return true;
}

struct config *config_build(const struct document *document, struct error *err)
{
    struct config *config = xcalloc(1, sizeof *config);
    config->path = xstrdup(document->path);
    for (size_t i = 0; i < document->count; i++) {
        const struct section *section = &document->sections[i];
        if (section->kind == SECTION_SUBSCRIPTION)
            ARRAY_PUSH(config->subscriptions, config->subscription_count) =
                (struct subscription_config){.name = xstrdup(section->name)};
        else if (section->kind == SECTION_ALERT)
            ARRAY_PUSH(config->alerts, config->alert_count) =
                (struct alert_config){.name = xstrdup(section->name)};
    }
    bool ok = true;
    struct part part;
    for (size_t i = 0; ok && (part = parts_at(config, i)).fields; i++) {
        const struct section *section = document_section(document, part.kind, part.name);
        ok = fill(part, section, err) && check_broker_kind(section, config->broker.kind, err);
    }
    if (ok && rules_apply(config, document, err))
        return config;
    config_free(config);
    return NULL;
}

/* Takes the document, which is NULL if reading failed. */
static struct config *build_once(struct document *document, struct error *err)
{
    struct config *config = document ? config_build(document, err) : NULL;
    document_free(document);
    return config;
}

struct config *config_parse(const char *path, struct span text, struct error *err)
{
    return build_once(reader_parse(path, text, err), err);
}

struct config *config_load(const char *path, struct error *err)
{
    return build_once(reader_load(path, err), err);
}

char *config_state_dir(const char *path, struct error *err)
{
    struct document *document = reader_load_state_dir(path, err);
    struct config *config = xcalloc(1, sizeof *config);
    char *state_dir = NULL;
    if (document && fill(parts_at(config, 0), document_section(document, SECTION_SIDECAR, NULL), err))
        state_dir = xstrdup(config->sidecar.state_dir);
    config_free(config);
    document_free(document);
    return state_dir;
}

void config_free(struct config *config)
{
    if (!config)
        return;
    struct part part;
    for (size_t i = 0; (part = parts_at(config, i)).fields; i++) {
        for (const struct setting *setting = section_types[part.kind].settings; setting->key; setting++)
            field_clear(setting, part.fields);
    }
    for (size_t i = 0; i < config->subscription_count; i++) {
        free(config->subscriptions[i].name);
        free(config->subscriptions[i].state_topic);
        free(config->subscriptions[i].state_group);
        free(config->subscriptions[i].archive_group);
    }
    for (size_t i = 0; i < config->alert_count; i++)
        free(config->alerts[i].name);
    free(config->subscriptions);
    free(config->alerts);
    free(config->path);
    free(config);
}

const struct subscription_config *config_subscription(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->subscription_count; i++) {
        if (strcasecmp(config->subscriptions[i].name, name) == 0)
            return &config->subscriptions[i];
    }
    return NULL;
}

bool config_same_source(const struct subscription_config *a, const struct subscription_config *b)
{
    for (const struct setting *setting = section_types[SECTION_SUBSCRIPTION].settings; setting->key;
         setting++) {
        if (setting->flags & SETTING_SOURCE && !field_equal(setting, a, b))
            return false;
    }
    return true;
}
