#include "core/copy.h"

#include "base/memory.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define KEPT "poison_kept_"

enum field {
    FIELD_VERSION,
    FIELD_REASON,
    FIELD_DETAIL,
    FIELD_ATTEMPTS,
    FIELD_KEY,
    FIELD_ID,
    FIELD_TOPIC,
    FIELD_GROUP,
    FIELD_QUEUE,
    FIELD_OFFSET,
    FIELD_BORN,
    FIELD_STORED,
    FIELD_COUNT
};

static const char *const field_names[FIELD_COUNT] = {"poison_version",  "poison_reason",  "poison_detail",
                                                     "poison_attempts", "poison_key",     "origin_id",
                                                     "origin_topic",    "origin_group",   "origin_queue",
                                                     "origin_offset",   "origin_born_ms", "origin_stored_ms"};

enum { MAX_DETAIL_BYTES = 1024, NUMBER_BYTES = 24 };

static bool is_field(struct span name)
{
    if (!span_starts(name, SPAN("poison_")) && !span_starts(name, SPAN("origin_")))
        return false;
    for (size_t i = 0; i < FIELD_COUNT; i++)
        if (span_equal(name, span_of(field_names[i])))
            return true;
    return false;
}

static struct span number(char out[NUMBER_BYTES], int64_t value)
{
    return (struct span){out, (size_t)snprintf(out, NUMBER_BYTES, "%" PRId64, value)};
}

/* The original with its properties, then each of `values` that is not empty. */
static struct message *with_fields(const struct message *original, const struct span values[FIELD_COUNT])
{
    size_t count = original->property_count;
    size_t name_bytes = 0;
    for (size_t i = 0; i < count; i++)
        name_bytes += sizeof KEPT + original->properties[i].name.size;
    struct property *properties = xmalloc((count + FIELD_COUNT) * sizeof *properties + name_bytes);
    char *names = (char *)(properties + count + FIELD_COUNT);
    for (size_t i = 0; i < count; i++) {
        struct span name = original->properties[i].name;
        properties[i] = original->properties[i];
        if (is_field(name) || span_starts(name, SPAN(KEPT))) {
            properties[i].name = span_put(&names, SPAN(KEPT));
            properties[i].name.size += span_put(&names, name).size;
        }
    }
    for (size_t i = 0; i < FIELD_COUNT; i++)
        if (values[i].size)
            properties[count++] = (struct property){span_of(field_names[i]), values[i]};
    struct message view = *original;
    view.properties = properties;
    view.property_count = count;
    view.undecodable = NULL;
    struct message *copy = message_dup(&view);
    free(properties);
    return copy;
}

struct message *copy_make(const struct message *original, const struct copy_facts *facts)
{
    char numbers[4][NUMBER_BYTES];
    char *detail = text_printable(facts->detail, MAX_DETAIL_BYTES);
    char *key = text_printable(facts->key, MAX_DETAIL_BYTES);
    const struct span values[FIELD_COUNT] = {
        [FIELD_VERSION] = SPAN("1"),
        [FIELD_REASON] = span_of(reason_names[facts->reason]),
        [FIELD_DETAIL] = span_of(detail[0] ? detail : "no detail given"),
        [FIELD_ATTEMPTS] = number(numbers[0], facts->attempts),
        [FIELD_KEY] = span_of(key),
        [FIELD_ID] = original->id,
        [FIELD_TOPIC] = span_of(facts->origin.topic),
        [FIELD_GROUP] = span_of(facts->group),
        [FIELD_QUEUE] = span_of(facts->origin.queue),
        [FIELD_OFFSET] = number(numbers[1], original->offset),
        [FIELD_BORN] = number(numbers[2], original->born_unix_ms),
        [FIELD_STORED] = number(numbers[3], original->stored_unix_ms),
    };
    struct message *copy = with_fields(original, values);
    free(detail);
    free(key);
    return copy;
}

static struct span field(const struct message *copy, enum field which)
{
    return message_property(copy, span_of(field_names[which]));
}

bool copy_origin(const struct message *copy, int64_t *offset, struct span *id)
{
    *id = field(copy, FIELD_ID);
    return !copy->undecodable && field(copy, FIELD_VERSION).size &&
           span_to_int(field(copy, FIELD_OFFSET), offset);
}

bool copy_is_from(const struct message *copy, const char *group, struct place origin)
{
    return span_equal(field(copy, FIELD_GROUP), span_of(group)) &&
           span_equal(field(copy, FIELD_TOPIC), span_of(origin.topic)) &&
           span_equal(field(copy, FIELD_QUEUE), span_of(origin.queue));
}

bool copy_is_note(const struct message *original)
{
    struct span body = original->body, suffix = SPAN(COPY_NOTE_SUFFIX);
    return !original->stored_unix_ms && body.size >= suffix.size &&
           span_equal((struct span){body.data + body.size - suffix.size, suffix.size}, suffix);
}

enum reason copy_get_reason(const struct message *copy)
{
    for (enum reason reason = 0; reason < REASON_COUNT; reason++)
        if (span_equal(field(copy, FIELD_REASON), span_of(reason_names[reason])))
            return reason;
    return REASON_REJECTED;
}

struct message *copy_restore(const struct message *copy)
{
    struct message view = *copy;
    if (!copy_origin(copy, &view.offset, &view.id))
        return NULL;
    span_to_int(field(copy, FIELD_BORN), &view.born_unix_ms);
    span_to_int(field(copy, FIELD_STORED), &view.stored_unix_ms);
    struct property *properties = xmalloc(copy->property_count * sizeof *properties);
    view.properties = properties;
    view.property_count = 0;
    for (size_t i = 0; i < copy->property_count; i++) {
        struct property property = copy->properties[i];
        if (is_field(property.name))
            continue;
        if (span_starts(property.name, SPAN(KEPT)))
            property.name =
                (struct span){property.name.data + strlen(KEPT), property.name.size - strlen(KEPT)};
        properties[view.property_count++] = property;
    }
    struct message *original = message_dup(&view);
    free(properties);
    return original;
}
