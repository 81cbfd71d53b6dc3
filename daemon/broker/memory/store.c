#include "broker/memory/store.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct memory_cluster *memory_cluster_new(struct clock *clock)
{
    struct memory_cluster *cluster = xcalloc(1, sizeof *cluster);
    cluster->clock = clock;
    /* A poisoned copy of the largest body must still fit. */
    cluster->limits = (struct memory_limits){256U << 20, MESSAGE_MAX_BODY_BYTES + (1U << 20)};
    TAILQ_INIT(&cluster->watches);
    TAILQ_INIT(&cluster->calls);
    return cluster;
}

static void delete_below(struct memory_cluster *cluster, struct memory_queue *queue, int64_t offset)
{
    offset = offset < queue->end ? offset : queue->end;
    if (offset <= queue->first)
        return;
    size_t count = (size_t)(offset - queue->first);
    for (size_t i = 0; i < count; i++) {
        cluster->bytes -= queue->records[i]->bytes;
        memory_record_release(queue->records[i]);
    }
    memmove(queue->records, queue->records + count, (size_t)(queue->end - offset) * sizeof(void *));
    queue->first = offset;
}

static void free_topic(struct memory_cluster *cluster, struct memory_topic *topic)
{
    for (size_t i = 0; i < topic->allocated_count; i++) {
        struct memory_queue *queue = topic->queues[i];
        delete_below(cluster, queue, queue->end);
        for (size_t j = 0; j < queue->cursor_count; j++) {
            free(queue->cursors[j].group);
            free(queue->cursors[j].holder);
        }
        free(queue->cursors);
        free(queue->records);
        free(queue);
    }
    free(topic->queues);
    free(topic->name);
    free(topic);
}

void memory_cluster_free(struct memory_cluster *cluster)
{
    if (!cluster)
        return;
    struct memory_call *call, *next_call;
    TAILQ_FOREACH_SAFE (call, &cluster->calls, in_cluster, next_call)
        memory_call_free(call);
    struct memory_topic *topic = cluster->topics;
    HASH_CLEAR(hh, cluster->topics);
    while (topic) {
        struct memory_topic *next = topic->hh.next;
        free_topic(cluster, topic);
        topic = next;
    }
    for (size_t i = 0; i < cluster->seat_count; i++) {
        free(cluster->seats[i].group);
        free(cluster->seats[i].topic);
        free(cluster->seats[i].client_id);
    }
    free(cluster->seats);
    free(cluster);
}

struct memory_limits *memory_limits(struct memory_cluster *cluster)
{
    return &cluster->limits;
}

void memory_observe(struct memory_cluster *cluster, const struct memory_observer *observer)
{
    cluster->observer = *observer;
}

struct memory_topic *memory_find_topic(struct memory_cluster *cluster, const char *name)
{
    struct memory_topic *topic = NULL;
    HASH_FIND_STR(cluster->topics, name, topic);
    return topic;
}

size_t memory_get_queue_count(struct memory_cluster *cluster, const char *name)
{
    struct memory_topic *topic = memory_find_topic(cluster, name);
    return topic ? topic->queue_count : 0;
}

size_t memory_parse_queue_index(const char *name)
{
    int64_t index = -1;
    bool is_valid = span_to_int(span_of(name), &index) && index >= 0 && index < MEMORY_MAX_QUEUES;
    return is_valid ? (size_t)index : MEMORY_MAX_QUEUES;
}

struct memory_queue *memory_find_queue(struct memory_cluster *cluster, struct place place)
{
    struct memory_topic *topic = memory_find_topic(cluster, place.topic);
    size_t index = memory_parse_queue_index(place.queue);
    return topic && index < topic->allocated_count ? topic->queues[index] : NULL;
}

struct memory_queue *memory_find_listed_queue(struct memory_cluster *cluster, struct place place)
{
    struct memory_topic *topic = memory_find_topic(cluster, place.topic);
    size_t index = memory_parse_queue_index(place.queue);
    return topic && index < topic->queue_count ? topic->queues[index] : NULL;
}

void memory_allocate_queues(struct memory_topic *topic, size_t count)
{
    while (topic->allocated_count < count) {
        struct memory_queue *queue = xcalloc(1, sizeof *queue);
        TAILQ_INIT(&queue->held);
        ARRAY_PUSH(topic->queues, topic->allocated_count) = queue;
    }
}

static void wake_pulls(struct memory_queue *queue)
{
    struct memory_call *pull;
    TAILQ_FOREACH (pull, &queue->held, in_queue)
        task_soon(&pull->task);
}

void memory_resize_topic(struct memory_cluster *cluster, const char *name, size_t queue_count)
{
    struct memory_topic *topic = memory_find_topic(cluster, name);
    queue_count = queue_count < MEMORY_MAX_QUEUES ? queue_count : MEMORY_MAX_QUEUES;
    for (size_t i = queue_count; i < topic->queue_count; i++)
        wake_pulls(topic->queues[i]);
    memory_allocate_queues(topic, queue_count);
    topic->queue_count = queue_count;
}

void memory_delete_topic(struct memory_cluster *cluster, const char *name)
{
    struct memory_topic *topic = memory_find_topic(cluster, name);
    memory_resize_topic(cluster, name, 0);
    for (size_t i = 0; i < topic->allocated_count; i++) {
        struct memory_queue *queue = topic->queues[i];
        delete_below(cluster, queue, queue->end);
        queue->first = queue->end = 0;
        for (size_t j = 0; j < queue->cursor_count; j++)
            queue->cursors[j].offset = queue->cursors[j].reset = -1;
    }
}

void memory_create_topic(struct memory_cluster *cluster, const char *name, size_t queues)
{
    struct memory_topic *topic = memory_find_topic(cluster, name);
    if (!topic) {
        topic = xcalloc(1, sizeof *topic);
        topic->name = xstrdup(name);
        HASH_ADD_STR(cluster->topics, name, topic);
    }
    if (topic->queue_count < queues)
        memory_resize_topic(cluster, name, queues);
}

void memory_provision(struct memory_cluster *cluster, const struct subscription_config *subscription,
                      size_t queues)
{
    memory_create_topic(cluster, subscription->topic, queues);
    struct memory_topic *source = memory_find_topic(cluster, subscription->topic);
    memory_create_topic(cluster, subscription->poison_topic, source->queue_count);
    memory_create_topic(cluster, subscription->state_topic, source->queue_count);
    /* So that nothing is trimmed before this group has read it. */
    for (size_t i = 0; i < source->queue_count; i++)
        memory_cursor(source->queues[i], subscription->group);
}

struct memory_cursor *memory_cursor(struct memory_queue *queue, const char *group)
{
    for (size_t i = 0; i < queue->cursor_count; i++)
        if (strcmp(queue->cursors[i].group, group) == 0)
            return &queue->cursors[i];
    ARRAY_PUSH(queue->cursors, queue->cursor_count) = (struct memory_cursor){xstrdup(group), -1, -1};
    return &queue->cursors[queue->cursor_count - 1];
}

static void stamp(struct memory_cluster *cluster, struct memory_record *record, int64_t offset)
{
    struct message *message = &record->message;
    message->offset = offset;
    if (!message->stored_unix_ms)
        message->stored_unix_ms = clock_unix_ms(cluster->clock);
    if (!message->born_unix_ms)
        message->born_unix_ms = message->stored_unix_ms;
    if (!message->id.size) {
        /* With the time in it, ids differ from those of the daemon's last run, which apps may remember. */
        (void)snprintf(record->made_id, sizeof record->made_id, "%011" PRIX64 "%09" PRIX64,
                       (uint64_t)message->stored_unix_ms & 0xFFFFFFFFFFF, ++cluster->serial & 0xFFFFFFFFF);
        message->id = span_of(record->made_id);
    }
}

void memory_store(struct memory_cluster *cluster, struct place place, struct memory_record *record,
                  const char *client_id)
{
    struct memory_queue *queue = memory_find_queue(cluster, place);
    size_t count = (size_t)(queue->end - queue->first);
    if (count == queue->capacity) {
        queue->capacity = count ? count * 2 : 16;
        queue->records = xrealloc(queue->records, queue->capacity * sizeof(void *));
    }
    stamp(cluster, record, queue->end++);
    queue->records[count] = record;
    record->holders++;
    cluster->bytes += record->bytes;
    wake_pulls(queue);
    if (cluster->observer.on_stored)
        cluster->observer.on_stored(cluster->observer.ctx, client_id, place, &record->message);
}

void memory_store_commit(struct memory_cluster *cluster, const char *group, struct place place,
                         int64_t offset, const char *client_id)
{
    memory_cursor(memory_find_queue(cluster, place), group)->offset = offset;
    if (cluster->observer.on_commit)
        cluster->observer.on_commit(cluster->observer.ctx, client_id, group, place, offset);
}

void memory_trim(struct memory_cluster *cluster)
{
    for (struct memory_topic *topic = cluster->topics; topic; topic = topic->hh.next)
        for (size_t i = 0; i < topic->queue_count; i++) {
            struct memory_queue *queue = topic->queues[i];
            int64_t lowest = queue->cursor_count ? INT64_MAX : -1;
            for (size_t j = 0; j < queue->cursor_count; j++)
                if (queue->cursors[j].offset < lowest)
                    lowest = queue->cursors[j].offset;
            delete_below(cluster, queue, lowest);
        }
}

int64_t memory_append(struct memory_cluster *cluster, struct place place, const struct message *message)
{
    struct memory_record *record = memory_record_new(message);
    memory_store(cluster, place, record, NULL);
    int64_t offset = record->message.offset;
    memory_record_release(record);
    return offset;
}

int64_t memory_end(struct memory_cluster *cluster, struct place place)
{
    return memory_find_queue(cluster, place)->end;
}

const struct message *memory_message(struct memory_cluster *cluster, struct place place, int64_t offset)
{
    struct memory_queue *queue = memory_find_queue(cluster, place);
    if (offset < queue->first || offset >= queue->end)
        return NULL;
    return &queue->records[offset - queue->first]->message;
}

void memory_expire(struct memory_cluster *cluster, struct place place, int64_t offset)
{
    delete_below(cluster, memory_find_queue(cluster, place), offset);
}

static int64_t get_group_offset(const struct memory_queue *queue, const char *group)
{
    for (size_t i = 0; i < queue->cursor_count; i++)
        if (strcmp(queue->cursors[i].group, group) == 0)
            return queue->cursors[i].offset;
    return -1;
}

int64_t memory_committed(struct memory_cluster *cluster, const char *group, struct place place)
{
    return get_group_offset(memory_find_queue(cluster, place), group);
}

void memory_collect_group_topics(struct memory_cluster *cluster, const char *group, struct word_list *topics)
{
    for (struct memory_topic *topic = cluster->topics; topic; topic = topic->hh.next)
        for (size_t i = 0; i < topic->allocated_count; i++)
            if (get_group_offset(topic->queues[i], group) >= 0) {
                word_list_add(topics, span_of(topic->name));
                break;
            }
}
