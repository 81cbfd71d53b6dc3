#include "broker/kafka/client.h"

#include "broker/kafka/call.h"
#include "broker/kafka/failure.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <syslog.h>
#include <unistd.h>

enum { EARLY_DESTROY_FIXED_VERSION = 0x02030000 };

static void log_line(rd_kafka_event_t *event)
{
    const char *facility = NULL;
    const char *text = NULL;
    int level = 0;
    if (rd_kafka_event_log(event, &facility, &text, &level) != 0)
        return;
    /* Its errors reach the operator as the cause of a wait. Its debug lines come only when asked for. */
    log_at(level == LOG_DEBUG ? LEVEL_INFO : LEVEL_DEBUG, "librdkafka", log_str("facility", facility),
           log_str("detail", text));
}

static void dispatch(struct kafka_client *client, rd_kafka_event_t *event)
{
    client->was_assigned |= rd_kafka_event_type(event) == RD_KAFKA_EVENT_REBALANCE;
    switch (rd_kafka_event_type(event)) {
    case RD_KAFKA_EVENT_LOG:
        log_line(event);
        break;
    case RD_KAFKA_EVENT_DESCRIBECONSUMERGROUPS_RESULT:
    case RD_KAFKA_EVENT_LISTCONSUMERGROUPOFFSETS_RESULT:
    case RD_KAFKA_EVENT_ALTERCONSUMERGROUPOFFSETS_RESULT: {
        struct kafka_call *call = rd_kafka_event_opaque(event);
        if (!client->ignores_answers)
            call->on_answer(call, event);
        break;
    }
    case RD_KAFKA_EVENT_ERROR:
        kafka_note_outage(client->kafka, rd_kafka_event_error(event), rd_kafka_event_error_string(event));
        __attribute__((fallthrough));
    default:
        if (client->on_event)
            client->on_event(client->ctx, event);
    }
    rd_kafka_event_destroy(event);
}

static void on_wake(evutil_socket_t fd, short what, void *ctx)
{
    struct kafka_client *client = kafka_client_keep(ctx);
    eventfd_t ignored;
    (void)eventfd_read(fd, &ignored);
    for (rd_kafka_event_t *event; (event = rd_kafka_queue_poll(client->events, 0));)
        dispatch(client, event);
    if (client->on_wake)
        client->on_wake(client->ctx);
    kafka_client_release(client);
}

void kafka_client_wake(struct kafka_client *client)
{
    (void)eventfd_write(client->fd, 1);
}

static void watch_queues(struct kafka_client *client, enum kafka_role role)
{
    static const eventfd_t one = 1;
    if (role == KAFKA_MEMBER) {
        rd_kafka_poll_set_consumer(client->rk);
        client->events = rd_kafka_queue_get_consumer(client->rk);
    } else {
        client->events = rd_kafka_queue_get_main(client->rk);
    }
    rd_kafka_set_log_queue(client->rk, client->events);
    rd_kafka_queue_io_event_enable(client->events, client->fd, &one, sizeof one);
    if (role == KAFKA_FETCHER) {
        client->messages = rd_kafka_queue_new(client->rk);
        rd_kafka_queue_io_event_enable(client->messages, client->fd, &one, sizeof one);
    }
    client->wake = event_new(client->kafka->loop->base, client->fd, EV_READ | EV_PERSIST, on_wake, client);
    event_add(client->wake, NULL);
    kafka_client_wake(client);
}

struct kafka_client *kafka_client_new(struct kafka *kafka, enum kafka_role role, rd_kafka_conf_t *conf,
                                      struct error *err)
{
    struct kafka_client *client = xcalloc(1, sizeof *client);
    client->kafka = kafka;
    client->users = 1;
    char *servers = word_list_join(&kafka->config->address, ",");
    kafka_set(conf, "bootstrap.servers", servers);
    free(servers);
    kafka_wire_watch(&client->wire, conf);
    client->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (client->fd < 0)
        error_set(err, "%s", strerror(errno));
    else
        client->rk = rd_kafka_new(role == KAFKA_PRODUCER ? RD_KAFKA_PRODUCER : RD_KAFKA_CONSUMER, conf,
                                  err->text, sizeof err->text);
    if (client->rk) {
        watch_queues(client, role);
        return client;
    }
    error_wrap(err, "cannot make a Kafka client");
    rd_kafka_conf_destroy(conf);
    if (client->fd >= 0)
        close(client->fd);
    free(client);
    return NULL;
}

struct kafka_client *kafka_client_shared(struct kafka *kafka, struct kafka_client **slot,
                                         enum kafka_role role, struct error *err)
{
    if (*slot && rd_kafka_fatal_error((*slot)->rk, err->text, sizeof err->text)) {
        log_warning("replacing a failed Kafka client", log_str("error", err->text));
        kafka_client_retire(slot, *slot);
    }
    if (!*slot) {
        rd_kafka_conf_t *conf = kafka_settings(kafka, role, err);
        *slot = conf ? kafka_client_new(kafka, role, conf, err) : NULL;
    }
    return *slot;
}

struct kafka_client *kafka_client_keep(struct kafka_client *client)
{
    client->users++;
    return client;
}

static void destroy(struct kafka_job *job)
{
    struct kafka_client *client = CONTAINER_OF(job, struct kafka_client, destroy);
    rd_kafka_queue_io_event_enable(client->events, -1, NULL, 0);
    rd_kafka_queue_destroy(client->events);
    if (client->messages)
        rd_kafka_queue_destroy(client->messages);
    for (size_t i = 0; i < client->topic_count; i++)
        rd_kafka_topic_destroy(client->topics[i]);
    rd_kafka_destroy_flags(client->rk, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
}

static void on_destroyed(struct kafka_job *job)
{
    struct kafka_client *client = CONTAINER_OF(job, struct kafka_client, destroy);
    close(client->fd);
    free((void *)client->topics);
    free(client);
}

void kafka_client_mute(struct kafka_client *client)
{
    if (client->wake)
        event_free(client->wake);
    client->wake = NULL;
}

void kafka_client_release(struct kafka_client *client)
{
    if (!client || --client->users > 0)
        return;
    kafka_client_mute(client);
    client->destroy = (struct kafka_job){.run = destroy, .on_done = on_destroyed};
    kafka_workers_submit(client->kafka->workers, &client->destroy);
}

static void on_lingering_wake(void *ctx)
{
    struct kafka_client *client = ctx;
    if (client->was_assigned) {
        LIST_REMOVE(client, link);
        kafka_client_release(client);
    }
}

void kafka_client_release_member(struct kafka_client *client)
{
    client->on_event = NULL;
    if (client->was_assigned || !client->wire.answered_ms ||
        rd_kafka_version() >= EARLY_DESTROY_FIXED_VERSION) {
        kafka_client_release(client);
        return;
    }
    client->on_wake = on_lingering_wake;
    client->ctx = client;
    LIST_INSERT_HEAD(&client->kafka->lingering, client, link);
}

void kafka_client_retire(struct kafka_client **slot, struct kafka_client *client)
{
    if (*slot == client) {
        *slot = NULL;
        kafka_client_release(client);
    }
}

rd_kafka_topic_t *kafka_client_topic(struct kafka_client *client, const char *name)
{
    for (size_t i = 0; i < client->topic_count; i++)
        if (strcmp(rd_kafka_topic_name(client->topics[i]), name) == 0)
            return client->topics[i];
    rd_kafka_topic_t *topic = rd_kafka_topic_new(client->rk, name, NULL);
    if (topic)
        ARRAY_PUSH(client->topics, client->topic_count) = topic;
    return topic;
}
