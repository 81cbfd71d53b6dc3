#include "live/overlay.h"

#include "base/memory.h"
#include "base/text.h"
#include "config/space.h"

#include <stdlib.h>
#include <strings.h>

enum { MAX_SHOWN_BYTES = 256 };

/* SECTION_COUNT if the key starts with no section's word. */
static enum section_kind kind_of(const char *full_key)
{
    enum section_kind kind = 0;
    for (; kind < SECTION_COUNT; kind++) {
        size_t size = strlen(section_types[kind].word);
        if (strncasecmp(full_key, section_types[kind].word, size) == 0 && full_key[size] == '.')
            break;
    }
    return kind;
}

json_t *overlay_pick(json_t *all)
{
    json_t *values = json_object();
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (all, key, value) {
        enum section_kind kind = kind_of(key);
        if (kind != SECTION_COUNT && kind != SECTION_APOLLO && json_is_string(value))
            json_object_set(values, key, value);
    }
    return values;
}

static struct section *find_section(struct document *document, enum section_kind kind, const char *name,
                                    json_t *values, const char *source, struct error *err)
{
    struct section *section = document_section(document, kind, name);
    if (section)
        return section;
    const char *founding = kind == SECTION_ALERT ? "url" : "topic";
    char *founding_key = document_full_key(kind, name, founding);
    if (!name || json_object_get(values, founding_key))
        section = document_add_section(document, kind, name, source, err);
    else
        error_set(err, "the file has no such section, and there is no %s to make one", founding);
    free(founding_key);
    return section;
}

static bool apply_one(struct overlay *overlay, struct document *document, json_t *values,
                      const char *full_key, const char *source, struct error *err)
{
    enum section_kind kind = kind_of(full_key);
    const char *rest = strchr(full_key, '.') + 1;
    const char *dot = section_types[kind].max_named ? strrchr(rest, '.') : NULL;
    const char *key = dot ? dot + 1 : rest;
    const struct setting *setting = settings_find(kind, key);
    if (!setting)
        return settings_explain_unknown(kind, key, err);
    if (setting->flags & SETTING_RESTART)
        return error_set(err, "it needs a restart, so only the file can set it");
    char *name = dot ? span_dup((struct span){rest, (size_t)(dot - rest)}) : NULL;
    struct section *section = find_section(document, kind, name, values, source, err);
    free(name);
    if (!section)
        return false;

    struct live_override override = {.setting = document_full_key(kind, section->name, setting->key),
                                     .source = text_printable(span_of(source), MAX_SHOWN_BYTES)};
    char *text = span_dup(space_trim(span_of(json_string_value(json_object_get(values, full_key)))));
    char *origin = xprintf("%s, %s", source, override.setting);
    section_set(section, &(struct assignment){setting, (char *)setting->key, text, NULL, origin});
    override.value =
        text_printable(span_of(settings_is_secret(setting, key) ? SETTINGS_HIDDEN : text), MAX_SHOWN_BYTES);
    ARRAY_PUSH(overlay->overrides, overlay->count) = override;
    free(origin);
    free(text);
    return true;
}

void overlay_apply(struct overlay *overlay, struct document *document, json_t *values, const char *source)
{
    json_t *ours = overlay_pick(values);
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (ours, key, value) {
        struct error err;
        if (!apply_one(overlay, document, ours, key, source, &err) && !overlay->ignored) {
            error_wrap(&err, "%.200s is ignored", key);
            overlay->ignored = text_printable(span_of(err.text), sizeof err.text);
        }
    }
    json_decref(ours);
}

void overlay_clear(struct overlay *overlay)
{
    for (size_t i = 0; i < overlay->count; i++) {
        free(overlay->overrides[i].setting);
        free(overlay->overrides[i].value);
        free(overlay->overrides[i].source);
    }
    free(overlay->overrides);
    free(overlay->ignored);
    *overlay = (struct overlay){0};
}
