#include "broker/rocketmq/subscriptions.h"

#include "base/text.h"
#include "broker/rocketmq/fastjson.h"

#include <stdlib.h>

enum { MAX_TEXT_BYTES = 300 };

static const char *model_of(const struct member *member)
{
    return member->offset_file ? "BROADCASTING" : "CLUSTERING";
}

static bool is_retry(const json_t *subscription)
{
    return span_starts(span_of(rmq_json_text(subscription, "topic")), SPAN(RMQ_RETRY_PREFIX));
}

json_t *rmq_subscriptions_json(const struct member *member, int64_t version)
{
    json_t *list = json_array();
    for (size_t i = 0; i < member->feed_count; i++) {
        const struct rmq_feed *feed = &member->feeds[i];
        json_array_append_new(list, rmq_filter_json(&feed->filter, feed->topic->name, version));
    }
    return list;
}

json_t *rmq_heartbeat_json(const struct member *member, int64_t version)
{
    static const char *const starts[] = {[POSITION_EARLIEST] = "CONSUME_FROM_FIRST_OFFSET",
                                         [POSITION_LATEST] = "CONSUME_FROM_LAST_OFFSET",
                                         [POSITION_TIME] = "CONSUME_FROM_TIMESTAMP",
                                         [POSITION_OFFSET] = "CONSUME_FROM_FIRST_OFFSET"};
    return json_pack("{ss s[] s[{ss ss ss ss sb so}]}", "clientID", member->client->id, "producerDataSet",
                     "consumerDataSet", "groupName", member->group, "consumeType", "CONSUME_PASSIVELY",
                     "messageModel", model_of(member), "consumeFromWhere", starts[member->start], "unitMode",
                     false, "subscriptionDataSet", rmq_subscriptions_json(member, version));
}

json_t *rmq_group_subscriptions(const json_t *group)
{
    json_t *list = json_array();
    json_t *table = json_object_get(group, "subscriptionTable");
    const char *topic = NULL;
    json_t *subscription = NULL;
    json_object_foreach (table, topic, subscription)
        json_array_append(list, subscription);
    return list;
}

bool rmq_subscriptions_match(const json_t *subscriptions, const char *topic, const struct rmq_filter *filter)
{
    bool found = false;
    for (size_t i = 0; i < json_array_size(subscriptions); i++) {
        const json_t *subscription = json_array_get(subscriptions, i);
        if (is_retry(subscription))
            continue;
        if (strcmp(rmq_json_text(subscription, "topic"), topic) != 0 ||
            !rmq_filter_same(filter, subscription))
            return false;
        found = true;
    }
    return found;
}

char *rmq_subscriptions_text(const json_t *subscriptions)
{
    struct rmq_buffer text = {0};
    for (size_t i = 0; i < json_array_size(subscriptions); i++) {
        const json_t *subscription = json_array_get(subscriptions, i);
        if (!is_retry(subscription))
            rmq_put_text(&text, "%s%s: %s", text.size ? ", " : "", rmq_json_text(subscription, "topic"),
                         rmq_json_text(subscription, "subString"));
    }
    char *printable = text_printable(text.size ? rmq_buffer_span(&text) : SPAN("nothing"), MAX_TEXT_BYTES);
    rmq_buffer_clear(&text);
    return printable;
}

char *rmq_group_difference(const struct member *member, const json_t *group, int64_t *version)
{
    const struct rmq_feed *source = &member->feeds[RMQ_SOURCE];
    json_t *theirs = rmq_group_subscriptions(group);
    for (size_t i = 0; i < json_array_size(theirs); i++) {
        int64_t each = rmq_json_int(json_array_get(theirs, i), "subVersion");
        *version = each > *version ? each : *version;
    }
    const char *model = rmq_json_text(group, "messageModel");
    char *difference = NULL;
    if (*model && strcmp(model, model_of(member)) != 0) {
        difference = xstrdup(member->offset_file ? "this one broadcasts, another does not"
                                                 : "another broadcasts, this one does not");
    } else if (json_array_size(theirs) &&
               !rmq_subscriptions_match(theirs, source->topic->name, &source->filter)) {
        char *text = rmq_subscriptions_text(theirs);
        difference = xprintf("this one reads [%s: %s], another [%s]", source->topic->name,
                             source->filter.expression, text);
        free(text);
    }
    json_decref(theirs);
    return difference;
}
