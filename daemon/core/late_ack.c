#include "core/late_ack.h"

#include "core/subscription.h"

#include <stdlib.h>

enum { MAX_TRIES = 20, RETRY_MS = 500 };

struct late_ack {
    LIST_ENTRY(late_ack) link;
    struct subscription *sub;
    char *state_topic, *queue;
    struct message *page;
    struct request request;
    struct timer retry;
    int tries;
};

static void late_ack_free(struct late_ack *ack)
{
    LIST_REMOVE(ack, link);
    broker_cancel(&ack->request);
    timer_stop(&ack->retry);
    free(ack->state_topic);
    free(ack->queue);
    free(ack->page);
    free(ack);
}

void late_acks_clear(struct late_acks *acks)
{
    while (!LIST_EMPTY(acks))
        late_ack_free(LIST_FIRST(acks));
}

bool late_acks_include(const struct late_acks *acks, const char *queue)
{
    const struct late_ack *ack = NULL;
    LIST_FOREACH (ack, acks, link)
        if (!ack->tries && strcmp(ack->queue, queue) == 0)
            return true;
    return false;
}

static void on_written(void *ctx, const struct broker_reply *reply)
{
    struct late_ack *ack = ctx;
    if (reply->status != BROKER_OK && ++ack->tries < MAX_TRIES) {
        timer_after(&ack->retry, RETRY_MS);
        return;
    }
    if (reply->status != BROKER_OK)
        log_warning("cannot record a late ack, so the message will be replayed",
                    log_str("subscription", ack->sub->config->name), log_str("queue", ack->queue),
                    log_str("cause", reply->error));
    task_soon(&ack->sub->step);
    late_ack_free(ack);
}

static void write_page(void *ctx)
{
    struct late_ack *ack = ctx;
    struct broker *broker = ack->sub->engine->setup.broker;
    broker->ops->write(broker, (struct place){ack->state_topic, ack->queue}, ack->page, 1, &ack->request);
}

void late_ack_send(struct subscription *sub, struct place place, int64_t offset, struct span id)
{
    State__Record record = STATE__RECORD__INIT;
    State__Record *records[] = {&record};
    record.kind = STATE__RECORD__KIND__CLOSED;
    record.verdict = STATE__RECORD__VERDICT__LATE_ACK;
    record.origin_offset = offset;
    record.id = (ProtobufCBinaryData){id.size, (uint8_t *)id.data};
    State__Page page = STATE__PAGE__INIT;
    page.records = records;
    page.n_records = 1;

    struct late_ack *ack = xmalloc(sizeof *ack);
    *ack = (struct late_ack){.sub = sub,
                             .state_topic = xstrdup(sub->config->state_topic),
                             .queue = xstrdup(place.queue),
                             .page = subscription_encode_command(sub, place.topic, &page),
                             .request = {.on_done = on_written, .ctx = ack}};
    timer_init(&ack->retry, sub->clock, write_page, ack);
    LIST_INSERT_HEAD(&sub->late_acks, ack, link);
    write_page(ack);
}
