#include "broker/kafka/groups.h"

#include "base/hash.h"
#include "broker/kafka/call.h"

#include <stdlib.h>

struct group_call {
    struct kafka_call call;
    char *topic;
    char *id_suffix; /* of the subscription that a description is compared with */
};

static void on_free(struct kafka_call *call)
{
    free(((struct group_call *)call)->topic);
    free(((struct group_call *)call)->id_suffix);
}

/* The options to send the call with, which the caller destroys; or NULL if it has been refused. */
static rd_kafka_AdminOptions_t *start(struct group_call *call, rd_kafka_admin_op_t op,
                                      void (*on_answer)(struct kafka_call *call, rd_kafka_event_t *event))
{
    return kafka_call_use(&call->call, KAFKA_ADMIN) ? kafka_call_await(&call->call, op, on_answer) : NULL;
}

static struct group_call *call_new(struct kafka *kafka, const char *group, const char *topic,
                                   struct request *request)
{
    struct group_call *call = kafka_call_new(kafka, sizeof *call, request, xprintf("group %s", group));
    call->topic = xstrdup(topic);
    call->call.on_free = on_free;
    return call;
}

static void fail(struct kafka_call *call, rd_kafka_resp_err_t code)
{
    /* librdkafka's admin API remembers a coordinator for as long as it is used, even once it has moved. */
    if (code == RD_KAFKA_RESP_ERR_NOT_COORDINATOR)
        kafka_client_retire(&call->kafka->admin, call->client);
    bool in_use = code == RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID;
    kafka_call_fail(call, code,
                    in_use ? "its offsets cannot be set from outside while it has members" : NULL);
}

static rd_kafka_resp_err_t code_of(const rd_kafka_error_t *error)
{
    return error ? rd_kafka_error_code(error) : RD_KAFKA_RESP_ERR_NO_ERROR;
}

char *kafka_default_instance_id(const char *client_id, const char *topic, const struct word_list *tags)
{
    uint64_t hash = hash_span(span_of(topic));
    for (size_t i = 0; i < tags->count; i++) /* in any order */
        if (word_list_index(tags, span_of(tags->words[i])) == (int)i)
            hash += hash_span(span_of(tags->words[i]));
    return xprintf("%s-%08x", client_id, (unsigned)hash);
}

static bool has_other_suffix(const char *client_id, const char *instance_id, const char *suffix)
{
    struct span id = span_of(instance_id);
    size_t at = strlen(client_id);
    bool is_default = span_starts(id, SPAN(BROKER_SIDECAR_PREFIX)) && span_starts(id, span_of(client_id)) &&
                      id.size == at + strlen(suffix);
    return is_default && strcmp(instance_id + at, suffix) != 0;
}

static struct member_info info_of(const rd_kafka_MemberDescription_t *member, const struct group_call *call)
{
    const rd_kafka_MemberAssignment_t *assignment = rd_kafka_MemberDescription_assignment(member);
    const rd_kafka_topic_partition_list_t *list =
        assignment ? rd_kafka_MemberAssignment_partitions(assignment) : NULL;
    const char *id = rd_kafka_MemberDescription_client_id(member);
    struct member_info info = {.id = id ? id : ""};
    for (int i = 0; list && i < list->cnt && (i == 0 || info.differs); i++) {
        info.subscription = list->elems[i].topic;
        info.differs = strcmp(info.subscription, call->topic) != 0;
    }
    if (!info.differs &&
        has_other_suffix(info.id, rd_kafka_MemberDescription_group_instance_id(member), call->id_suffix)) {
        info.differs = true;
        info.subscription = info.subscription ? "other tags" : "other tags, or another topic";
    }
    return info;
}

static void on_described(struct kafka_call *call, rd_kafka_event_t *event)
{
    size_t count = 0;
    const rd_kafka_ConsumerGroupDescription_t **groups = NULL;
    rd_kafka_resp_err_t code = rd_kafka_event_error(event);
    if (!code) {
        groups = rd_kafka_DescribeConsumerGroups_result_groups(
            rd_kafka_event_DescribeConsumerGroups_result(event), &count);
        code = count ? code_of(rd_kafka_ConsumerGroupDescription_error(*groups)) : RD_KAFKA_RESP_ERR__BAD_MSG;
    }
    if (code && code != RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND) {
        fail(call, code);
        return;
    }
    count = code ? 0 : rd_kafka_ConsumerGroupDescription_member_count(*groups);
    struct member_info *members = xcalloc(count + 1, sizeof *members);
    struct kafka_peer *peers = xcalloc(count + 1, sizeof *peers);
    for (size_t i = 0; i < count; i++) {
        const rd_kafka_MemberDescription_t *member = rd_kafka_ConsumerGroupDescription_member(*groups, i);
        members[i] = info_of(member, (struct group_call *)call);
        peers[i] = (struct kafka_peer){rd_kafka_MemberDescription_consumer_id(member),
                                       rd_kafka_MemberDescription_group_instance_id(member)};
    }
    struct kafka_group_reply answer = {{.members = members, .count = count}, peers};
    kafka_call_finish(call, &answer.reply);
    free(peers);
    free(members);
}

void kafka_describe_group(struct kafka *kafka, const char *group, const char *topic,
                          const struct word_list *tags, struct request *request)
{
    struct group_call *call = call_new(kafka, group, topic, request);
    call->id_suffix = kafka_default_instance_id("", topic, tags);
    rd_kafka_AdminOptions_t *options = start(call, RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS, on_described);
    if (!options)
        return;
    rd_kafka_DescribeConsumerGroups(call->call.client->rk, &group, 1, options, call->call.client->events);
    rd_kafka_AdminOptions_destroy(options);
}

static const rd_kafka_group_result_t *group_of(rd_kafka_event_t *event)
{
    size_t count = 0;
    const rd_kafka_group_result_t **groups =
        rd_kafka_event_type(event) == RD_KAFKA_EVENT_LISTCONSUMERGROUPOFFSETS_RESULT
            ? rd_kafka_ListConsumerGroupOffsets_result_groups(event, &count)
            : rd_kafka_AlterConsumerGroupOffsets_result_groups(event, &count);
    return count ? *groups : NULL;
}

/* *list stays NULL on failure, and may for a group with no offsets. */
static rd_kafka_resp_err_t read_partitions(rd_kafka_event_t *event,
                                           const rd_kafka_topic_partition_list_t **list)
{
    if (rd_kafka_event_error(event))
        return rd_kafka_event_error(event);
    const rd_kafka_group_result_t *group = group_of(event);
    if (group && rd_kafka_group_result_error(group))
        return code_of(rd_kafka_group_result_error(group));
    *list = group ? rd_kafka_group_result_partitions(group) : nullptr;
    return group ? RD_KAFKA_RESP_ERR_NO_ERROR : RD_KAFKA_RESP_ERR__BAD_MSG;
}

static rd_kafka_resp_err_t read_offset(rd_kafka_event_t *event, int64_t *offset)
{
    const rd_kafka_topic_partition_list_t *list = nullptr;
    rd_kafka_resp_err_t code = read_partitions(event, &list);
    if (code)
        return code;
    if (!list || list->cnt != 1)
        return RD_KAFKA_RESP_ERR__BAD_MSG;
    *offset = list->elems[0].offset < 0 ? -1 : list->elems[0].offset;
    return list->elems[0].err;
}

static void on_offset(struct kafka_call *call, rd_kafka_event_t *event)
{
    struct broker_reply reply = {0};
    rd_kafka_resp_err_t code = read_offset(event, &reply.offset);
    if (code)
        fail(call, code);
    else
        kafka_call_finish(call, &reply);
}

/* A NULL `partitions` requests every offset of the group. */
static void request_offsets(struct group_call *call, const char *group,
                            const rd_kafka_topic_partition_list_t *partitions,
                            void (*on_answer)(struct kafka_call *call, rd_kafka_event_t *event))
{
    rd_kafka_AdminOptions_t *options = start(call, RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS, on_answer);
    if (!options)
        return;
    rd_kafka_ListConsumerGroupOffsets_t *question = rd_kafka_ListConsumerGroupOffsets_new(group, partitions);
    rd_kafka_ListConsumerGroupOffsets(call->call.client->rk, &question, 1, options,
                                      call->call.client->events);
    rd_kafka_ListConsumerGroupOffsets_destroy(question);
    rd_kafka_AdminOptions_destroy(options);
}

void kafka_get_group_offset(struct kafka *kafka, const char *group, struct place place,
                            struct request *request)
{
    rd_kafka_topic_partition_list_t *list = kafka_list_of(place, RD_KAFKA_OFFSET_INVALID);
    request_offsets(call_new(kafka, group, place.topic, request), group, list, on_offset);
    rd_kafka_topic_partition_list_destroy(list);
}

static void on_all_offsets(struct kafka_call *call, rd_kafka_event_t *event)
{
    const rd_kafka_topic_partition_list_t *list = nullptr;
    rd_kafka_resp_err_t code = read_partitions(event, &list);
    if (code && code != RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND &&
        code != RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED) {
        fail(call, code);
        return;
    }
    struct word_list topics = {};
    for (int i = 0; list && i < list->cnt; i++) {
        struct span topic = span_of(list->elems[i].topic);
        if (list->elems[i].offset >= 0 && word_list_index(&topics, topic) < 0)
            word_list_add(&topics, topic);
    }
    kafka_call_finish(
        call, &(struct broker_reply){.topics = (const char *const *)topics.words, .count = topics.count});
    word_list_clear(&topics);
}

void kafka_list_group_topics(struct broker *broker, const char *group, const char *topic,
                             struct request *request)
{
    request_offsets(call_new(kafka_of(broker), group, topic, request), group, nullptr, on_all_offsets);
}

void kafka_set_group_offset(struct kafka *kafka, const char *group, struct place place, int64_t offset,
                            struct request *request)
{
    struct group_call *call = call_new(kafka, group, place.topic, request);
    rd_kafka_AdminOptions_t *options = start(call, RD_KAFKA_ADMIN_OP_ALTERCONSUMERGROUPOFFSETS, on_offset);
    if (!options)
        return;
    rd_kafka_topic_partition_list_t *list = kafka_list_of(place, offset);
    rd_kafka_AlterConsumerGroupOffsets_t *change = rd_kafka_AlterConsumerGroupOffsets_new(group, list);
    rd_kafka_AlterConsumerGroupOffsets(call->call.client->rk, &change, 1, options, call->call.client->events);
    rd_kafka_AlterConsumerGroupOffsets_destroy(change);
    rd_kafka_topic_partition_list_destroy(list);
    rd_kafka_AdminOptions_destroy(options);
}
