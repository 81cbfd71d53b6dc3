#include "broker/kafka/assignment.h"

#include "broker/kafka/call.h"
#include "broker/kafka/lookup.h"

#include <stdlib.h>

/* rd_kafka_list_groups() waits for the whole timeout if any broker is down. */
enum { ASSIGNMENT_TIMEOUT_MS = 2000 };

struct assignment_call {
    struct kafka_call call;
    char *group;
    char *topic;
    int partition_count;
    size_t orphan_count;
    rd_kafka_resp_err_t code;
};

/* Decodes Kafka's consumer protocol. After truncated input, every read returns 0 or an empty span. */
struct decoder {
    const uint8_t *data;
    size_t remaining_bytes;
};

static struct span read_bytes(struct decoder *decoder, size_t size)
{
    if (size == 0 || size > decoder->remaining_bytes) {
        decoder->remaining_bytes = size ? 0 : decoder->remaining_bytes;
        return SPAN("");
    }
    struct span bytes = {.data = (const void *)decoder->data, .size = size};
    decoder->data += size;
    decoder->remaining_bytes -= size;
    return bytes;
}

/* Reads a big-endian integer of `size` bytes. A negative value, which encodes null, is returned as 0. */
static size_t read_integer(struct decoder *decoder, size_t size)
{
    struct span bytes = read_bytes(decoder, size);
    size_t value = 0;
    for (size_t i = 0; i < bytes.size; i++)
        value = value << 8 | (uint8_t)bytes.data[i];
    return value >> (8 * size - 1) ? 0 : value;
}

/* Reads a list of topics with their partitions, and sets flags[partition] for those of `call->topic`. */
static void mark_partitions(struct decoder *decoder, const struct assignment_call *call, bool *flags)
{
    for (size_t topics = read_integer(decoder, 4); topics && decoder->remaining_bytes; topics--) {
        bool is_source = span_equal(read_bytes(decoder, read_integer(decoder, 2)), span_of(call->topic));
        for (size_t count = read_integer(decoder, 4); count && decoder->remaining_bytes >= 4; count--) {
            size_t partition = read_integer(decoder, 4);
            if (is_source && partition < (size_t)call->partition_count)
                flags[partition] = true;
        }
    }
}

static void mark_assigned_partitions(const struct rd_kafka_group_member_info *member,
                                     const struct assignment_call *call, bool *assigned)
{
    struct decoder decoder = {member->member_assignment, (size_t)member->member_assignment_size};
    (void)read_integer(&decoder, 2); /* version */
    mark_partitions(&decoder, call, assigned);
}

/* The partitions that the member reported as owned in its last JoinGroup. Version 0 has no such field. */
static void mark_owned_partitions(const struct rd_kafka_group_member_info *member,
                                  const struct assignment_call *call, bool *owned)
{
    struct decoder decoder = {member->member_metadata, (size_t)member->member_metadata_size};
    if (read_integer(&decoder, 2) == 0)
        return;
    for (size_t topics = read_integer(&decoder, 4); topics && decoder.remaining_bytes; topics--)
        (void)read_bytes(&decoder, read_integer(&decoder, 2));
    (void)read_bytes(&decoder, read_integer(&decoder, 4)); /* user data */
    mark_partitions(&decoder, call, owned);
}

static size_t count_orphans(const struct rd_kafka_group_info *group, const struct assignment_call *call)
{
    if (!span_equal(span_of(group->state), SPAN("Stable")))
        return 0;
    bool *assigned = xcalloc((size_t)call->partition_count, sizeof *assigned);
    bool *owned = xcalloc((size_t)call->partition_count, sizeof *owned);
    for (int i = 0; i < group->member_cnt; i++) {
        mark_assigned_partitions(&group->members[i], call, assigned);
        mark_owned_partitions(&group->members[i], call, owned);
    }
    size_t unassigned_count = 0;
    bool is_revoking = false;
    for (int i = 0; i < call->partition_count; i++) {
        unassigned_count += !assigned[i];
        is_revoking |= owned[i] && !assigned[i];
    }
    free(owned);
    free(assigned);
    return is_revoking ? 0 : unassigned_count;
}

/* Uses rd_kafka_list_groups(), because rd_kafka_DescribeConsumerGroups() omits the members' metadata. */
static void fetch_assignment(struct kafka_call *base)
{
    struct assignment_call *call = (struct assignment_call *)base;
    rd_kafka_t *rk = base->client->rk;
    call->code =
        kafka_topic_shape(rk, call->topic, kafka_call_remaining_ms(base), &call->partition_count, nullptr);
    if (call->code)
        return;
    const struct rd_kafka_group_list *list = nullptr;
    call->code = rd_kafka_list_groups(rk, call->group, &list, kafka_call_remaining_ms(base));
    if (!list)
        return;
    call->code = list->group_cnt ? list->groups[0].err : RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND;
    if (!call->code)
        call->orphan_count = count_orphans(&list->groups[0], call);
    rd_kafka_group_list_destroy(list);
}

static void on_fetched(struct kafka_call *base)
{
    struct assignment_call *call = (struct assignment_call *)base;
    if (call->code)
        kafka_call_fail(base, call->code, nullptr);
    else
        kafka_call_finish(base, &(struct broker_reply){.count = call->orphan_count});
}

static void on_free(struct kafka_call *base)
{
    struct assignment_call *call = (struct assignment_call *)base;
    free(call->group);
    free(call->topic);
}

void kafka_count_orphaned_partitions(struct kafka *kafka, const char *group, const char *topic,
                                     struct request *request)
{
    struct assignment_call *call = kafka_call_new(kafka, sizeof *call, request, xprintf("group %s", group));
    call->group = xstrdup(group);
    call->topic = xstrdup(topic);
    call->call.on_free = on_free;
    if (kafka_call_use(&call->call, KAFKA_ADMIN))
        kafka_call_run(&call->call, ASSIGNMENT_TIMEOUT_MS, fetch_assignment, on_fetched);
}
