/* The planted bugs that stand between the core and the broker. */
#include "sim/world.h"

#include <stdlib.h>

static void commit_wrongly(struct broker *broker, struct member *member, const char *group,
                           struct place place, int64_t offset, struct request *request)
{
    struct sidecar *running = seam_get_sidecar();
    if (offset && seam_find_consumer(running, TOPIC_SOURCE, place))
        offset += running->world->plant == PLANT_COMMIT_AHEAD ? 1 : -1;
    running->real_ops->commit(broker, member, group, place, offset, request);
}

static void write_copies_elsewhere(struct broker *broker, struct place place, const struct message *messages,
                                   size_t count, struct request *request)
{
    struct sidecar *running = seam_get_sidecar();
    if (seam_find_consumer(running, TOPIC_POISON, place)) {
        place.topic = "elsewhere";
        memory_create_topic(running->world->cluster, place.topic, MAX_QUEUES);
    }
    running->real_ops->write(broker, place, messages, count, request);
}

static void starve_streams(struct stream *stream, size_t bytes)
{
    struct sidecar *running = seam_get_sidecar();
    running->real_ops->set_room(stream, world_now(running->world) < 3000 ? bytes : 0);
}

static void list_no_group_topics(struct broker *broker, const char *group, const char *topic,
                                 struct request *request)
{
    seam_get_sidecar()->real_ops->list_group_topics(broker, "unknown", topic, request);
}

static void retain_no_queues(struct member *member, const struct word_list *queues)
{
}

/* Whether the record is about an entry that was opened before the state topic was deleted. */
static bool is_rewrite(const struct feed *feed, const State__Record *record)
{
    return record->kind == STATE__RECORD__KIND__OPEN && record->opened_unix_ms < feed->state_deleted_unix_ms;
}

/* Returns a copy of the page for free(), with the plant's change. NULL if the message is not a page. */
static struct message *alter_page(const struct feed *feed, const struct message *message, bool is_read)
{
    enum plant plant = feed->world->plant;
    struct error err;
    bool is_newer = false;
    State__Page *page = page_decode(message, &is_newer, &err);
    if (!page)
        return nullptr;
    State__Page altered = *page;
    altered.records = xcalloc(page->n_records + 1, sizeof(State__Record *));
    altered.n_records = 0;
    if (plant == PLANT_REPORT_NOT_STORED && !page->tenure)
        altered.running = nullptr;
    for (size_t i = 0; i < page->n_records; i++) {
        State__Record *record = page->records[i];
        if (plant == PLANT_DROP_FORGOTTEN && is_read && record->kind == STATE__RECORD__KIND__DROP)
            record->kind = STATE__RECORD__KIND__CLOSED;
        if (plant != PLANT_STATE_NOT_REWRITTEN || is_read || !is_rewrite(feed, record))
            altered.records[altered.n_records++] = record;
    }
    struct message *result = page_encode(&altered);
    result->offset = message->offset;
    free(altered.records);
    page_free(page);
    return result;
}

static void write_altered_pages(struct broker *broker, struct place place, const struct message *messages,
                                size_t count, struct request *request)
{
    struct sidecar *running = seam_get_sidecar();
    struct feed *feed = feed_with(running->world, TOPIC_STATE, place.topic);
    struct message *page = feed && count == 1 ? alter_page(feed, messages, false) : nullptr;
    running->real_ops->write(broker, place, page ? page : messages, count, request);
    free(page);
}

static bool on_state_message(void *ctx, const struct message *message)
{
    struct sidecar *running = seam_get_sidecar();
    struct message *page = alter_page(&running->world->feeds[0], message, true);
    bool is_taken = running->core_stream_events->on_message(ctx, page ? page : message);
    free(page);
    return is_taken;
}

static bool on_source_message(void *ctx, const struct message *message)
{
    struct sidecar *running = seam_get_sidecar();
    enum plant plant = running->world->plant;
    struct message altered = *message;
    char key[NAME_BYTES];
    if (plant == PLANT_MESSAGE_SKIPPED && message->offset == 3)
        return true;
    /* An id starts with the name of its queue. */
    if (plant == PLANT_KEYS_PER_QUEUE && message->key.size) {
        (void)snprintf(key, sizeof key, "%.*s@%c", (int)message->key.size, message->key.data,
                       message->id.data[0]);
        altered.key = span_of(key);
    }
    if (plant == PLANT_KEY_CHANGES_EARLY && running->consumers[0].key_setting == KEY_SETTING_PROPERTY)
        altered.key = message_property(message, SPAN("account"));
    return running->core_stream_events->on_message(ctx, &altered);
}

static struct stream *open_faulty_stream(struct broker *broker, const struct stream_options *options)
{
    struct sidecar *running = seam_get_sidecar();
    struct stream_options changed = *options;
    bool alters_state = running->world->plant == PLANT_DROP_FORGOTTEN;
    if (alters_state ? seam_find_consumer(running, TOPIC_STATE, options->place) != nullptr
                     : options->member != nullptr) {
        running->core_stream_events = options->events;
        running->stream_events = *options->events;
        running->stream_events.on_message = alters_state ? on_state_message : on_source_message;
        changed.events = &running->stream_events;
    }
    return running->real_ops->open_stream(broker, &changed);
}

void plants_install(struct sidecar *sidecar)
{
    switch (sidecar->world->plant) {
    case PLANT_COMMIT_AHEAD:
    case PLANT_COMMIT_BEHIND:
        sidecar->ops.commit = commit_wrongly;
        break;
    case PLANT_COPY_NOT_STORED:
        sidecar->ops.write = write_copies_elsewhere;
        break;
    case PLANT_REPORT_NOT_STORED:
    case PLANT_STATE_NOT_REWRITTEN:
        sidecar->ops.write = write_altered_pages;
        break;
    case PLANT_MESSAGE_SKIPPED:
    case PLANT_KEYS_PER_QUEUE:
    case PLANT_KEY_CHANGES_EARLY:
    case PLANT_DROP_FORGOTTEN:
        sidecar->ops.open_stream = open_faulty_stream;
        break;
    case PLANT_STREAM_DIES:
        sidecar->ops.set_room = starve_streams;
        break;
    case PLANT_OLD_TOPIC_IGNORED:
        sidecar->ops.list_group_topics = list_no_group_topics;
        break;
    case PLANT_QUEUE_NOT_RETAINED:
        sidecar->ops.retain_queues = retain_no_queues;
        break;
    default:
        break;
    }
}
