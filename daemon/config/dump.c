#include "config/dump.h"

#include "base/memory.h"
#include "base/text.h"
#include "config/field.h"
#include "config/parts.h"

#include <stdlib.h>

static void add_value(json_t *values, const struct setting *setting, const char *key, const char *text)
{
    char *shown =
        text_printable(span_of(settings_is_secret(setting, key) ? SETTINGS_HIDDEN : text), SIZE_MAX);
    json_object_set_new(values, key, json_string(shown));
    free(shown);
}

static json_t *part_json(struct part part, const struct broker_config *broker)
{
    json_t *values = json_object();
    for (const struct setting *setting = section_types[part.kind].settings; setting->key; setting++) {
        char *text = settings_applies(setting, broker->kind) ? field_format(setting, part.fields) : NULL;
        if (text)
            add_value(values, setting, setting->key, text);
        free(text);
        for (size_t i = 0; setting->type == TYPE_PASSED && i < broker->librdkafka_names.count; i++) {
            char *key = xprintf(SETTINGS_PASSED_PREFIX "%s", broker->librdkafka_names.words[i]);
            add_value(values, setting, key, broker->librdkafka_values.words[i]);
            free(key);
        }
    }
    return values;
}

json_t *dump_json(const struct config *config)
{
    json_t *sections = json_object();
    struct part part;
    for (size_t i = 0; (part = parts_at(config, i)).fields; i++) {
        if (part.kind == SECTION_APOLLO && !config->apollo.url.count)
            continue;
        char *heading = xprintf("%s%s%s", section_types[part.kind].word, part.name ? " " : "",
                                part.name ? part.name : "");
        json_object_set_new(sections, heading, part_json(part, &config->broker));
        free(heading);
    }
    return sections;
}

static void print_section(FILE *out, json_t *values)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (values, key, value) {
        const char *text = json_string_value(value);
        const char *quote = strpbrk(text, "#;") || strspn(text, "\"' ") ? "\"" : "";
        (void)fprintf(out, "%s = %s%s%s\n", key, quote, text, quote);
    }
}

void dump_print(FILE *out, const struct config *config)
{
    json_t *sections = dump_json(config);
    const char *gap = "";
    const char *heading = NULL;
    json_t *values = NULL;
    json_object_foreach (sections, heading, values) {
        (void)fprintf(out, "%s[%s]\n", gap, heading);
        print_section(out, values);
        gap = "\n";
    }
    json_decref(sections);
}
