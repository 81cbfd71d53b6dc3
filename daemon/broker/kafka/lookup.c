#include "broker/kafka/lookup.h"

#include "base/hash.h"
#include "broker/kafka/call.h"

#include <stdlib.h>

enum { LISTING_VALID_MS = 10000 };

struct lookup {
    struct kafka_call call;
    rd_kafka_topic_partition_list_t *list; /* each offset is the question, and then the answer */
    int64_t first_offset;
    int partition_count; /* 0 until it is known */
    rd_kafka_resp_err_t code;
};

rd_kafka_resp_err_t kafka_topic_shape(rd_kafka_t *rk, const char *topic, int timeout_ms, int *partitions,
                                      int *replicas)
{
    rd_kafka_topic_t *handle = rd_kafka_topic_new(rk, topic, NULL);
    if (!handle)
        return RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION;
    const struct rd_kafka_metadata *metadata = NULL;
    rd_kafka_resp_err_t code = rd_kafka_metadata(rk, 0, handle, &metadata, timeout_ms);
    rd_kafka_topic_destroy(handle);
    if (code)
        return code;
    const struct rd_kafka_metadata_topic *found = metadata->topic_cnt == 1 ? metadata->topics : NULL;
    code = found ? found->err : RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC;
    if (!code && found->partition_cnt < 1)
        code = RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
    if (!code) {
        *partitions = found->partition_cnt;
        if (replicas)
            *replicas = found->partitions[0].replica_cnt;
    }
    rd_kafka_metadata_destroy(metadata);
    return code;
}

static void on_free(struct kafka_call *call)
{
    rd_kafka_topic_partition_list_destroy(((struct lookup *)call)->list);
}

static struct kafka_listing *get_listing(struct kafka *kafka, uint64_t topic_hash)
{
    return &kafka->listings[topic_hash % ARRAY_COUNT(kafka->listings)];
}

static void start(struct kafka *kafka, rd_kafka_topic_partition_list_t *list, struct request *request,
                  void (*run)(struct kafka_call *call), void (*on_ran)(struct kafka_call *call))
{
    struct lookup *lookup =
        kafka_call_new(kafka, sizeof *lookup, request, xprintf("topic %s", list->elems[0].topic));
    lookup->list = list;
    lookup->call.on_free = on_free;
    uint64_t topic_hash = hash_span(span_of(list->elems[0].topic));
    const struct kafka_listing *listing = get_listing(kafka, topic_hash);
    if (listing->topic_hash == topic_hash &&
        clock_now_ms(kafka->clock) - listing->listed_ms < LISTING_VALID_MS)
        lookup->partition_count = listing->partition_count;
    if (kafka_call_use(&lookup->call, KAFKA_ADMIN))
        kafka_call_run(&lookup->call, KAFKA_TIMEOUT_MS, run, on_ran);
}

static void count_partitions(struct kafka_call *call)
{
    struct lookup *lookup = (struct lookup *)call;
    lookup->code = kafka_topic_shape(call->client->rk, lookup->list->elems[0].topic,
                                     kafka_call_remaining_ms(call), &lookup->partition_count, NULL);
}

static void on_counted(struct kafka_call *call)
{
    struct lookup *lookup = (struct lookup *)call;
    uint64_t topic_hash = hash_span(span_of(lookup->list->elems[0].topic));
    *get_listing(call->kafka, topic_hash) = (struct kafka_listing){
        topic_hash, lookup->code ? 0 : lookup->partition_count, clock_now_ms(call->kafka->clock)};
    if (lookup->code) {
        kafka_call_fail(call, lookup->code, NULL);
        return;
    }
    size_t count = (size_t)lookup->partition_count;
    struct queue_info *queues = xcalloc(count, sizeof *queues);
    char *names = xcalloc(count, KAFKA_QUEUE_NAME_BYTES);
    for (size_t i = 0; i < count; i++)
        queues[i] = (struct queue_info){
            .name = kafka_queue_name((int32_t)i, names + i * KAFKA_QUEUE_NAME_BYTES), .writable = true};
    kafka_call_finish(call, &(struct broker_reply){.queues = queues, .count = count});
    free(names);
    free(queues);
}

void kafka_list_queues(struct broker *broker, const char *topic, struct request *request)
{
    start(kafka_of(broker), kafka_list_of((struct place){topic, "0"}, 0), request, count_partitions,
          on_counted);
}

/* A time may also be RD_KAFKA_OFFSET_BEGINNING or _END, which are Kafka's own values for those. */
static void ask_times(struct kafka_call *call)
{
    struct lookup *lookup = (struct lookup *)call;
    int timeout_ms = kafka_call_remaining_ms(call);
    lookup->code = timeout_ms ? rd_kafka_offsets_for_times(call->client->rk, lookup->list, timeout_ms)
                              : RD_KAFKA_RESP_ERR__TIMED_OUT;
}

static int64_t ask_time(struct lookup *lookup, int64_t time)
{
    rd_kafka_topic_partition_t *partition = lookup->list->elems;
    partition->offset = time;
    if (!lookup->code)
        ask_times(&lookup->call);
    if (!lookup->code)
        lookup->code = partition->err;
    return partition->offset;
}

/* Asking for the offsets of a missing partition would only time out. The metadata covers the whole topic,
 * so it is not fetched for each partition of a topic that has just been listed. */
static void check_partition(struct lookup *lookup)
{
    if (lookup->list->elems[0].partition >= lookup->partition_count)
        count_partitions(&lookup->call);
    if (!lookup->code && lookup->list->elems[0].partition >= lookup->partition_count)
        lookup->code = RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION;
}

static void find_one(struct kafka_call *call)
{
    struct lookup *lookup = (struct lookup *)call;
    int64_t time = lookup->list->elems[0].offset;
    check_partition(lookup);
    /* The end comes first, or a message that arrived between the two questions would be skipped. */
    int64_t end = time == RD_KAFKA_OFFSET_BEGINNING ? -1 : ask_time(lookup, RD_KAFKA_OFFSET_END);
    int64_t found = time == RD_KAFKA_OFFSET_END ? -1 : ask_time(lookup, time);
    lookup->first_offset = found >= 0 ? found : end;
}

static void find_both(struct kafka_call *call)
{
    struct lookup *lookup = (struct lookup *)call;
    check_partition(lookup);
    lookup->first_offset = ask_time(lookup, RD_KAFKA_OFFSET_BEGINNING);
    ask_time(lookup, RD_KAFKA_OFFSET_END);
}

static void on_found(struct kafka_call *call)
{
    struct lookup *lookup = (struct lookup *)call;
    if (lookup->code || lookup->first_offset < 0)
        kafka_call_fail(call, lookup->code ? lookup->code : RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE, NULL);
    else
        kafka_call_finish(call, &(struct broker_reply){.offset = lookup->first_offset,
                                                       .end_offset = lookup->list->elems[0].offset});
}

void kafka_find_offset(struct broker *broker, struct place place, struct position position,
                       struct request *request)
{
    int64_t time = RD_KAFKA_OFFSET_END;
    if (position.kind == POSITION_EARLIEST)
        time = RD_KAFKA_OFFSET_BEGINNING;
    else if (position.kind == POSITION_TIME)
        time = position.value > 0 ? position.value : 0;
    start(kafka_of(broker), kafka_list_of(place, time), request, find_one, on_found);
}

void kafka_find_range(struct kafka *kafka, struct place place, struct request *request)
{
    start(kafka, kafka_list_of(place, 0), request, find_both, on_found);
}

static void on_ends_found(struct kafka_call *call)
{
    struct lookup *lookup = (struct lookup *)call;
    if (lookup->code) {
        kafka_call_fail(call, lookup->code, NULL);
        return;
    }
    size_t count = (size_t)lookup->list->cnt;
    int64_t *ends = xcalloc(count, sizeof *ends);
    for (size_t i = 0; i < count; i++)
        ends[i] = lookup->list->elems[i].err ? -1 : lookup->list->elems[i].offset;
    kafka_call_finish(call, &(struct broker_reply){.offsets = ends, .count = count});
    free(ends);
}

void kafka_find_ends(struct kafka *kafka, rd_kafka_topic_partition_list_t *partitions,
                     struct request *request)
{
    for (int i = 0; i < partitions->cnt; i++)
        partitions->elems[i].offset = RD_KAFKA_OFFSET_END;
    start(kafka, partitions, request, ask_times, on_ends_found);
}
