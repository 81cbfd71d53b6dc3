/* A call's way to the cluster, what the cluster does with it, and its way back. */
#include "broker/memory/client.h"
#include "broker/memory/store.h"

enum { MAX_READ_COUNT = 1024, MAX_READ_BYTES = 1 << 20 };

static void find_offset(struct memory_queue *queue, struct memory_call *call)
{
    int64_t low = queue->first, high = queue->end;
    if (call->position == POSITION_EARLIEST)
        high = low;
    while (call->position == POSITION_TIME && low < high) {
        int64_t middle = low + (high - low) / 2;
        if (queue->records[middle - queue->first]->message.stored_unix_ms < call->offset)
            low = middle + 1;
        else
            high = middle;
    }
    call->offset = high;
}

static void read_records(struct memory_queue *queue, struct memory_call *call)
{
    call->first_offset = queue->first;
    call->end_offset = queue->end;
    if (call->verb == MEMORY_READ && call->offset < queue->first)
        call->offset = queue->first;
    size_t max_count = call->max_count < MAX_READ_COUNT ? call->max_count : MAX_READ_COUNT;
    size_t max_bytes = call->max_bytes < MAX_READ_BYTES ? call->max_bytes : MAX_READ_BYTES;
    for (size_t bytes = 0; call->offset >= queue->first && call->offset < queue->end; call->offset++) {
        struct memory_record *record = queue->records[call->offset - queue->first];
        bytes += record->bytes;
        if (call->record_count && (call->record_count >= max_count || bytes > max_bytes))
            break;
        record->holders++;
        ARRAY_PUSH(call->records, call->record_count) = record;
    }
}

static bool has_room(struct memory_cluster *cluster, struct memory_call *call)
{
    size_t bytes = 0;
    for (size_t i = 0; i < call->record_count; i++) {
        bytes += call->records[i]->bytes;
        if (call->records[i]->bytes > cluster->limits.message_bytes) {
            memory_call_fail(call, BROKER_ILLEGAL, "a message of %zu bytes is over the limit of %zu",
                             call->records[i]->bytes, cluster->limits.message_bytes);
            return false;
        }
    }
    /* Producers are stopped first, so that a full broker can still be drained, which takes writes. */
    size_t limit = *call->client_id ? cluster->limits.total_bytes : cluster->limits.total_bytes / 8 * 7;
    if (cluster->bytes + bytes > limit)
        memory_trim(cluster);
    if (cluster->bytes + bytes > limit)
        memory_call_fail(
            call, BROKER_FAILED,
            "the memory broker is full: it holds %zu MiB of unread or poisoned messages; let an app "
            "consume them, or restart the daemon to empty it",
            cluster->bytes >> 20);
    return call->status == BROKER_OK;
}

static void write_records(struct memory_cluster *cluster, struct memory_queue *queue,
                          struct memory_call *call)
{
    if (!has_room(cluster, call))
        return;
    call->offset = queue->end;
    for (size_t i = 0; i < call->record_count; i++) {
        call->records[i]->message.stored_unix_ms = 0;
        memory_store(cluster, call->place, call->records[i], *call->client_id ? call->client_id : NULL);
    }
    call->end_offset = queue->end;
    memory_call_drop_records(call);
}

static void serve_queue(struct memory_cluster *cluster, struct memory_call *call)
{
    struct memory_queue *queue = memory_find_listed_queue(cluster, call->place);
    if (!queue)
        memory_call_fail(call, BROKER_MISSING, "topic %s has no queue %s", call->place.topic,
                         call->place.queue);
    else if (call->verb == MEMORY_FIND_OFFSET)
        find_offset(queue, call);
    else if (call->verb == MEMORY_GET_COMMIT)
        call->offset = memory_committed(cluster, call->group, call->place);
    else if (call->verb == MEMORY_COMMIT)
        memory_store_commit(cluster, call->group, call->place, call->offset,
                            *call->client_id ? call->client_id : NULL);
    else if (call->verb == MEMORY_WRITE)
        write_records(cluster, queue, call);
    else
        read_records(queue, call);
}

static void carry_out(struct memory_cluster *cluster, struct memory_call *call)
{
    struct memory_topic *topic = memory_find_topic(cluster, call->place.topic);
    if (!topic || !topic->queue_count) {
        memory_call_fail(call, BROKER_MISSING, "the memory broker has no topic %s", call->place.topic);
        return;
    }
    call->queue_count = topic->queue_count;
    if (call->verb == MEMORY_RENEW)
        memory_serve_renewal(cluster, call, topic);
    else if (call->verb == MEMORY_LEAVE || call->verb == MEMORY_HANG_UP)
        memory_serve_departure(cluster, call, topic);
    else if (call->verb == MEMORY_LIST_MEMBERS)
        memory_serve_members(cluster, call);
    else if (call->verb == MEMORY_LIST_GROUP_TOPICS)
        memory_collect_group_topics(cluster, call->group, &call->topics);
    else if (call->verb != MEMORY_LIST_QUEUES)
        serve_queue(cluster, call);
}

/* Asks the client's network how long this leg takes, and whether it fails the call. */
static int64_t cross_network(struct memory_call *call, bool is_reply)
{
    struct memory_client *client = call->client;
    if (!client->decide)
        return 0;
    struct memory_packet packet = {call->verb, is_reply, call->place, call->group, call->offset};
    struct memory_fate fate = client->decide(client->decide_ctx, &packet);
    if (fate.status != BROKER_OK)
        memory_call_fail(call, fate.status, "the broker failed the request");
    return fate.delay_ms;
}

static void continue_after(struct memory_call *call, struct clock *clock, int64_t delay_ms,
                           void (*step)(void *))
{
    timer_stop(&call->timer);
    task_stop(&call->task);
    timer_init(&call->timer, clock, step, call);
    task_init(&call->task, clock, step, call);
    if (delay_ms == 0)
        task_soon(&call->task);
    else if (delay_ms != CLOCK_NEVER)
        timer_after(&call->timer, delay_ms);
}

static void on_reply_arrived(void *ctx)
{
    memory_client_answer(ctx);
}

static bool must_wait(struct memory_call *call, struct memory_queue *queue)
{
    return call->client && call->status == BROKER_OK && queue && call->offset == queue->end;
}

static void on_request_arrived(void *ctx)
{
    struct memory_call *call = ctx;
    struct memory_cluster *cluster = call->cluster;
    struct memory_queue *queue = call->waits ? memory_find_listed_queue(cluster, call->place) : NULL;
    if (call->held_in) {
        TAILQ_REMOVE(call->held_in, call, in_queue);
        call->held_in = NULL;
    } else if (must_wait(call, queue)) {
        call->held_in = &queue->held;
        TAILQ_INSERT_TAIL(call->held_in, call, in_queue);
        continue_after(call, cluster->clock, MEMORY_HOLD_MS, on_request_arrived);
        return;
    }
    if (call->status == BROKER_OK)
        carry_out(cluster, call);
    TAILQ_REMOVE(&cluster->calls, call, in_cluster);
    call->cluster = NULL;
    if (call->client)
        continue_after(call, call->client->clock, cross_network(call, true), on_reply_arrived);
    else
        memory_call_free(call);
}

void memory_serve(struct memory_cluster *cluster, struct memory_call *call)
{
    int64_t delay_ms = cross_network(call, false);
    if (delay_ms == CLOCK_NEVER)
        return;
    call->serial = ++cluster->serial;
    call->cluster = cluster;
    TAILQ_INSERT_TAIL(&cluster->calls, call, in_cluster);
    continue_after(call, cluster->clock, delay_ms, on_request_arrived);
}
