#include "config/parts.h"

#include "base/memory.h"
#include "config/document.h"
#include "config/field.h"

struct part parts_at(const struct config *config, size_t index)
{
    const struct part singles[] = {{SECTION_SIDECAR, NULL, (void *)&config->sidecar},
                                   {SECTION_BROKER, NULL, (void *)&config->broker},
                                   {SECTION_APOLLO, NULL, (void *)&config->apollo}};
    if (index < ARRAY_COUNT(singles))
        return singles[index];
    index -= ARRAY_COUNT(singles);
    if (index < config->subscription_count)
        return (struct part){SECTION_SUBSCRIPTION, config->subscriptions[index].name,
                             &config->subscriptions[index]};
    index -= config->subscription_count;
    if (index < config->alert_count)
        return (struct part){SECTION_ALERT, config->alerts[index].name, &config->alerts[index]};
    return (struct part){0};
}

static const void *find_twin(const struct config *config, struct part wanted)
{
    struct part part;
    for (size_t i = 0; (part = parts_at(config, i)).fields; i++) {
        if (part.kind == wanted.kind && span_equal(span_of(part.name), span_of(wanted.name)))
            break;
    }
    return part.fields;
}

static void add_key(struct word_list *changed, struct part part, const char *key)
{
    ARRAY_PUSH(changed->words, changed->count) = document_full_key(part.kind, part.name, key);
}

void parts_compare(const struct config *a, const struct config *b, unsigned flags, struct word_list *changed)
{
    struct part part;
    for (size_t i = 0; (part = parts_at(a, i)).fields; i++) {
        const void *twin = find_twin(b, part);
        if (!twin && !flags)
            add_key(changed, part, "*");
        for (const struct setting *setting = section_types[part.kind].settings; twin && setting->key;
             setting++) {
            if ((setting->flags & flags) == flags && !field_equal(setting, part.fields, twin))
                add_key(changed, part, setting->key);
        }
    }
    for (size_t i = 0; !flags && (part = parts_at(b, i)).fields; i++) {
        if (!find_twin(a, part))
            add_key(changed, part, "*");
    }
}
