#include "broker/rocketmq/filter.h"

#include "base/memory.h"
#include "broker/rocketmq/fastjson.h"

#include <stdlib.h>
#include <unistr.h>

static const char by_tag[] = "TAG";
static const char by_sql[] = "SQL92";

static struct span trim(const char *start, const char *end)
{
    while (start < end && (unsigned char)*start <= ' ')
        start++;
    while (start < end && (unsigned char)end[-1] <= ' ')
        end--;
    return (struct span){start, (size_t)(end - start)};
}

static void parse(struct rmq_filter *filter, const char *type, const char *expression)
{
    *filter = (struct rmq_filter){.type = strcmp(type, by_sql) == 0 ? by_sql : by_tag,
                                  .expression = xstrdup(expression)};
    if (filter->type == by_sql || strcmp(expression, "*") == 0)
        return;
    for (const char *start = filter->expression; start;) {
        const char *bars = strstr(start, "||");
        struct span tag = trim(start, bars ? bars : start + strlen(start));
        if (tag.size)
            ARRAY_PUSH(filter->tags, filter->tag_count) = tag;
        start = bars ? bars + 2 : NULL;
    }
}

void rmq_filter_init(struct rmq_filter *filter, const struct subscription_config *subscription)
{
    if (subscription && subscription->sql) {
        parse(filter, by_sql, subscription->sql);
        return;
    }
    char *tags =
        subscription && subscription->tags.count ? word_list_join(&subscription->tags, " || ") : NULL;
    parse(filter, by_tag, tags ? tags : "*");
    free(tags);
}

void rmq_filter_clear(struct rmq_filter *filter)
{
    free(filter->expression);
    free(filter->tags);
}

bool rmq_filter_is_sql(const struct rmq_filter *filter)
{
    return filter->type == by_sql;
}

bool rmq_filter_passes(const struct rmq_filter *filter, struct span tag)
{
    for (size_t i = 0; i < filter->tag_count; i++) {
        if (span_equal(filter->tags[i], tag))
            return true;
    }
    return filter->tag_count == 0;
}

int32_t rmq_tag_hash(struct span tag)
{
    size_t count = 0;
    uint16_t *units = u8_to_u16((const uint8_t *)tag.data, tag.size, NULL, &count);
    uint32_t hash = 0;
    for (size_t i = 0; units && i < count; i++)
        hash = hash * 31 + units[i];
    free(units);
    return (int32_t)hash;
}

json_t *rmq_filter_json(const struct rmq_filter *filter, const char *topic, int64_t version)
{
    json_t *tags = json_array();
    json_t *hashes = json_array();
    for (size_t i = 0; i < filter->tag_count; i++) {
        json_array_append_new(tags, json_stringn(filter->tags[i].data, filter->tags[i].size));
        json_array_append_new(hashes, json_integer(rmq_tag_hash(filter->tags[i])));
    }
    return json_pack("{ss ss ss so so sI sb}", "topic", topic, "subString", filter->expression,
                     "expressionType", filter->type, "tagsSet", tags, "codeSet", hashes, "subVersion",
                     (json_int_t)version, "classFilterMode", false);
}

static bool passes_all_of(const struct rmq_filter *filter, const struct rmq_filter *other)
{
    for (size_t i = 0; i < other->tag_count; i++) {
        if (!rmq_filter_passes(filter, other->tags[i]))
            return false;
    }
    return other->tag_count > 0 || filter->tag_count == 0;
}

bool rmq_filter_same(const struct rmq_filter *filter, const json_t *subscription)
{
    struct rmq_filter other;
    parse(&other, rmq_json_text(subscription, "expressionType"), rmq_json_text(subscription, "subString"));
    bool same = filter->type == other.type;
    if (same && filter->type == by_sql)
        same = span_equal(trim(filter->expression, strchr(filter->expression, '\0')),
                          trim(other.expression, strchr(other.expression, '\0')));
    else if (same)
        same = passes_all_of(filter, &other) && passes_all_of(&other, filter);
    rmq_filter_clear(&other);
    return same;
}
