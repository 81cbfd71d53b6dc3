#include "cli/app/fields.h"

#include "base/memory.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

struct visitor {
    void (*on_field)(void *ctx, const struct field *field);
    void *ctx;
};

struct named_property {
    const struct mq_property *property;
    char *field_name;
    bool is_repeated;
    bool is_overridden; /* a later property has the same field name */
};

static struct span to_span(struct mq_bytes bytes)
{
    return (struct span){bytes.data, bytes.size};
}

static void emit_field(const struct visitor *visitor, enum field_kind kind, const char *name,
                       struct span value)
{
    visitor->on_field(visitor->ctx, &(struct field){kind, name, value});
}

char *fields_percent_encode(char *out, struct span value, const char *reserved)
{
    static const char hex_digits[] = "0123456789ABCDEF";
    for (size_t i = 0; i < value.size; i++) {
        unsigned char byte = (unsigned char)value.data[i];
        if (byte >= ' ' && byte < 0x7F && (isalnum(byte) || !strchr(reserved, byte))) {
            *out++ = (char)byte;
        } else {
            *out++ = '%';
            *out++ = hex_digits[byte >> 4U];
            *out++ = hex_digits[byte & 0xFU];
        }
    }
    return out;
}

static void emit_metadata(const struct visitor *visitor, const struct mq_delivery *delivery,
                          const struct mq_message *message)
{
    emit_field(visitor, FIELD_METADATA, "Id", span_of(message->id));
    emit_field(visitor, FIELD_METADATA, "Topic", span_of(message->topic));
    emit_field(visitor, FIELD_METADATA, "Queue", span_of(message->queue));
    emit_field(visitor, FIELD_METADATA, "Key", to_span(message->key));
    emit_field(visitor, FIELD_METADATA, "Record-Key", to_span(message->record_key));
    emit_field(visitor, FIELD_METADATA, "Tag", span_of(message->tag));
    const struct {
        const char *name;
        int64_t value;
    } numbers[] = {
        {"Offset", message->offset},  {"Tombstone", message->tombstone},      {"Attempt", delivery->attempt},
        {"Replay", delivery->replay}, {"Lease-Epoch", delivery->lease_epoch},
    };
    for (size_t i = 0; i < ARRAY_COUNT(numbers); i++) {
        char digits[24];
        (void)snprintf(digits, sizeof digits, "%" PRId64, numbers[i].value);
        emit_field(visitor, FIELD_METADATA, numbers[i].name, span_of(digits));
    }
}

static bool is_omitted(const struct call *call, const char *property_name)
{
    for (size_t i = 0; i < call->option_count; i++) {
        const struct given_option *option = &call->options[i];
        if (strcmp(option->name, "omit-property") == 0 && strcmp(option->value, property_name) == 0)
            return true;
    }
    return false;
}

static int compare_positions(const void *left, const void *right)
{
    const struct named_property *a = left, *b = right;
    return (a->property > b->property) - (a->property < b->property);
}

static int compare_field_names(const void *left, const void *right)
{
    const struct named_property *a = left, *b = right;
    return strcasecmp(a->field_name, b->field_name) ?: compare_positions(a, b);
}

static void mark_repeats(struct named_property *properties, size_t count)
{
    qsort(properties, count, sizeof *properties, compare_field_names);
    for (size_t i = 1; i < count; i++) {
        if (strcasecmp(properties[i - 1].field_name, properties[i].field_name) == 0)
            properties[i - 1].is_overridden = properties[i - 1].is_repeated = properties[i].is_repeated =
                true;
    }
    qsort(properties, count, sizeof *properties, compare_positions);
}

static void emit_property(const struct visitor *visitor, const struct named_property *named)
{
    static const char *const trace_names[] = {"traceparent", "tracestate", "baggage"};
    struct span value = to_span(named->property->value);
    emit_field(visitor, FIELD_PROPERTY, named->field_name, value);
    for (size_t i = 0; i < ARRAY_COUNT(trace_names); i++) {
        if (strcasecmp(named->property->name, trace_names[i]) == 0)
            emit_field(visitor, FIELD_TRACE, trace_names[i], value);
    }
}

static void emit_repeats(const struct visitor *visitor, const struct named_property *properties, size_t count)
{
    static const char reserved[] = " %&=+;,";
    size_t capacity = 0;
    for (size_t i = 0; i < count; i++) {
        const struct mq_property *property = properties[i].property;
        if (properties[i].is_repeated)
            capacity += 3 * (strlen(property->name) + property->value.size) + strlen("=&");
    }
    if (!capacity)
        return;
    char *text = xmalloc(capacity), *end = text;
    for (size_t i = 0; i < count; i++) {
        if (!properties[i].is_repeated)
            continue;
        end = fields_percent_encode(end, span_of(properties[i].property->name), reserved);
        *end++ = '=';
        end = fields_percent_encode(end, to_span(properties[i].property->value), reserved);
        *end++ = '&';
    }
    emit_field(visitor, FIELD_REPEATED, "Repeated-Properties", (struct span){text, (size_t)(end - text) - 1});
    free(text);
}

void fields_visit(const struct call *call, const struct mq_delivery *delivery,
                  const struct mq_message *message, void (*on_field)(void *ctx, const struct field *field),
                  void *ctx)
{
    const struct visitor visitor = {on_field, ctx};
    emit_metadata(&visitor, delivery, message);
    if (!message->property_count)
        return;
    struct named_property *properties = xcalloc(message->property_count, sizeof *properties);
    size_t count = 0;
    for (size_t i = 0; i < message->property_count; i++) {
        const struct mq_property *property = &message->properties[i];
        if (is_omitted(call, property->name))
            continue;
        char *field_name = xprintf("Property-%s", property->name);
        for (char *at = field_name; *at; at++)
            *at = isalnum((unsigned char)*at) ? *at : '-';
        properties[count++] = (struct named_property){property, field_name};
    }
    mark_repeats(properties, count);
    for (size_t i = 0; i < count; i++) {
        if (!properties[i].is_overridden)
            emit_property(&visitor, &properties[i]);
        free(properties[i].field_name);
    }
    emit_repeats(&visitor, properties, count);
    free(properties);
}
