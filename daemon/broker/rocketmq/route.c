#include "broker/rocketmq/route.h"

#include "base/memory.h"
#include "broker/broker.h"
#include "broker/rocketmq/fastjson.h"

#include <stdlib.h>
#include <sys/param.h>

/* Java compares UTF-16 units. Those are in the order of UTF-8's bytes, except that characters past U+FFFF
 * come before U+E000 to U+FFFF, whose first byte is 0xEE or 0xEF. */
static int java_rank(char byte)
{
    unsigned char value = (unsigned char)byte;
    return value == 0xEE || value == 0xEF ? value + 0x100 : value;
}

static int java_compare(const char *a, const char *b)
{
    for (; *a && *a == *b; a++)
        b++;
    return java_rank(*a) - java_rank(*b);
}

static int compare_ids(const void *a, const void *b)
{
    return java_compare(*(char *const *)a, *(char *const *)b);
}

void rmq_sort_ids(struct word_list *ids)
{
    if (ids->count)
        qsort(ids->words, ids->count, sizeof *ids->words, compare_ids);
}

static int compare_shards(const void *a, const void *b)
{
    return java_compare(((const struct rmq_shard *)a)->broker, ((const struct rmq_shard *)b)->broker);
}

static void sort_shards(struct rmq_route *route)
{
    if (route->count)
        qsort(route->shards, route->count, sizeof *route->shards, compare_shards);
}

static void clear_shard(struct rmq_shard *shard)
{
    free(shard->broker);
    free(shard->cluster);
    free(shard->master);
    word_list_clear(&shard->slaves);
}

void rmq_route_clear(struct rmq_route *route)
{
    for (size_t i = 0; i < route->count; i++)
        clear_shard(&route->shards[i]);
    free(route->shards);
    *route = (struct rmq_route){0};
}

static json_t *find_broker(const json_t *brokers, const char *name)
{
    for (size_t i = 0; i < json_array_size(brokers); i++) {
        if (strcmp(rmq_json_text(json_array_get(brokers, i), "brokerName"), name) == 0)
            return json_array_get(brokers, i);
    }
    return NULL;
}

static bool add_shard(struct rmq_route *route, const json_t *queues, const json_t *brokers)
{
    const char *name = rmq_json_text(queues, "brokerName");
    int64_t read_queues = rmq_json_int(queues, "readQueueNums");
    int64_t write_queues = rmq_json_int(queues, "writeQueueNums");
    if (!*name || rmq_route_find(route, name) || read_queues < 0 || read_queues > RMQ_MAX_QUEUES ||
        write_queues < 0 || write_queues > RMQ_MAX_QUEUES)
        return false;

    const json_t *broker = find_broker(brokers, name);
    struct rmq_shard shard = {.broker = xstrdup(name),
                              .cluster = xstrdup(rmq_json_text(broker, "cluster")),
                              .read_queues = (int)read_queues,
                              .write_queues = (int)write_queues,
                              .perm = (unsigned)rmq_json_int(queues, "perm"),
                              .sys_flag = (unsigned)rmq_json_int(queues, "topicSysFlag")};
    json_t *addresses = json_object_get(broker, "brokerAddrs");
    const char *id = NULL;
    json_t *address = NULL;
    json_object_foreach (addresses, id, address) {
        if (json_is_string(address) && strcmp(id, "0") == 0)
            shard.master = xstrdup(json_string_value(address));
        else if (json_is_string(address))
            word_list_add(&shard.slaves, span_of(json_string_value(address)));
    }
    ARRAY_PUSH(route->shards, route->count) = shard;
    return true;
}

bool rmq_route_parse(struct span body, struct rmq_route *route, struct error *err)
{
    *route = (struct rmq_route){0};
    json_t *root = rmq_json_parse(body);
    const json_t *queues = json_object_get(root, "queueDatas");
    bool good = json_is_array(queues);
    for (size_t i = 0; good && i < json_array_size(queues); i++)
        good = add_shard(route, json_array_get(queues, i), json_object_get(root, "brokerDatas"));
    if (!good)
        error_set(err, "the name server's route is malformed");
    else if (json_object_size(json_object_get(root, "topicQueueMappingByBroker")))
        good = error_set(err, "it is a static topic, whose remapped queues are not supported");
    json_decref(root);
    if (!good)
        rmq_route_clear(route);
    sort_shards(route);
    return good;
}

const struct rmq_shard *rmq_route_find(const struct rmq_route *route, const char *broker)
{
    for (size_t i = 0; i < route->count; i++) {
        if (strcmp(route->shards[i].broker, broker) == 0)
            return &route->shards[i];
    }
    return NULL;
}

size_t rmq_route_masters(const struct rmq_route *route)
{
    size_t count = 0;
    for (size_t i = 0; i < route->count; i++)
        count += route->shards[i].master && !route->shards[i].absent_since_ms;
    return count;
}

void rmq_route_update(struct rmq_route *route, struct rmq_route *fresh, int64_t now_ms)
{
    for (size_t i = 0; i < route->count; i++) {
        struct rmq_shard *shard = &route->shards[i];
        if (!shard->absent_since_ms)
            shard->absent_since_ms = now_ms;
        if (rmq_route_find(fresh, shard->broker) || now_ms - shard->absent_since_ms >= RMQ_ABSENCE_MS)
            clear_shard(shard);
        else
            ARRAY_PUSH(fresh->shards, fresh->count) = *shard;
    }
    free(route->shards);
    *route = *fresh;
    *fresh = (struct rmq_route){0};
    sort_shards(route);
}

int rmq_shard_queues(const struct rmq_shard *shard)
{
    return MAX(shard->read_queues, shard->write_queues);
}

int rmq_shard_readable(const struct rmq_shard *shard)
{
    return (shard->perm & RMQ_PERM_READ) && !shard->absent_since_ms ? shard->read_queues : 0;
}

size_t rmq_route_owner(const struct rmq_route *route, const struct rmq_shard *shard, int queue_id,
                       size_t member_count)
{
    size_t index = (size_t)queue_id;
    size_t total = 0;
    for (const struct rmq_shard *each = route->shards; each < route->shards + route->count; each++) {
        if (each == shard)
            index += total;
        total += (size_t)rmq_shard_readable(each);
    }
    /* Members get runs of queues, and the first few get one more than the others. */
    size_t run = total / member_count;
    size_t in_long_runs = (total % member_count) * (run + 1);
    if (index < in_long_runs || run == 0)
        return index / (run + 1);
    return total % member_count + (index - in_long_runs) / run;
}

const char *rmq_find_retained_owner(const struct word_list *ids, int queue_id)
{
    /* Ids with one prefix are adjacent in a sorted list. */
    size_t end_index = 0, sidecar_count = 0;
    for (size_t i = 0; i < ids->count; i++) {
        if (span_starts(span_of(ids->words[i]), SPAN(BROKER_SIDECAR_PREFIX))) {
            end_index = i + 1;
            sidecar_count++;
        }
    }
    return sidecar_count ? ids->words[end_index - sidecar_count + (size_t)queue_id % sidecar_count] : nullptr;
}
