/* Reads from a queue once. */
#include "broker/rocketmq/ask.h"
#include "broker/rocketmq/member.h"
#include "broker/rocketmq/operations.h"
#include "broker/rocketmq/pull.h"

enum { MAX_PULLS = 8, MAX_COUNT = 1024 };

struct reading {
    struct rmq_ask ask;
    int64_t offset;
    size_t max_count;
    int pulls;
};

static void pull(struct reading *reading);

/* A message that is read again must be judged as the member's stream judged it. */
static void inspect_as_member(const struct rmq_ask *ask, struct rmq_records *records)
{
    struct member *member = NULL;
    LIST_FOREACH (member, &ask->job.client->members, link) {
        const struct rmq_feed *feed = rmq_member_feed(member, ask->queue.topic);
        if (feed && span_equal(span_of(member->group), span_of(ask->group)))
            rmq_member_inspect(member, feed, records);
    }
}

/* False if the records are malformed. */
static bool hand_over(struct reading *reading, struct rmq_pulled *pulled)
{
    struct rmq_job *job = &reading->ask.job;
    struct rmq_records records = {.decoder = &job->client->decoder, .rest = pulled->records};
    size_t count = 0;
    while (job->request && rmq_records_next(&records)) {
        if (records.message.offset < reading->offset)
            continue;
        if (count++ == reading->max_count) {
            pulled->next_offset = records.message.offset;
            break;
        }
        rmq_records_inflate(&records);
        inspect_as_member(&reading->ask, &records);
        job->request->on_message(job->request->ctx, &records.message);
    }
    rmq_records_end(&records);
    return !records.broken;
}

/* The broker tells only one of the group's pulls of a reset, and it was this one. */
static void pass_on_reset(const struct rmq_ask *ask, int64_t offset)
{
    struct member *member = NULL;
    LIST_FOREACH (member, &ask->job.client->members, link) {
        if (span_equal(span_of(member->group), span_of(ask->group)))
            rmq_member_reset(member, ask->queue.topic->name, ask->queue.broker, ask->queue.id, offset);
    }
}

static void on_pulled(void *ask, const struct rmq_frame *reply)
{
    struct reading *reading = ask;
    struct rmq_job *job = &reading->ask.job;
    struct rmq_pulled pulled;
    if (!rmq_pull_decode(reply, reading->offset, &pulled) || !hand_over(reading, &pulled)) {
        rmq_job_refused(job, reply);
        return;
    }
    if (pulled.outcome == RMQ_RESET)
        pass_on_reset(&reading->ask, pulled.next_offset);
    else if (pulled.next_offset > reading->offset)
        reading->offset = pulled.next_offset;
    if (pulled.records.size || reading->offset >= pulled.end_offset)
        rmq_job_finish(job,
                       &(struct broker_reply){.offset = reading->offset, .end_offset = pulled.end_offset});
    else if (reading->pulls < MAX_PULLS)
        pull(reading);
    else
        rmq_job_fail(job, BROKER_FAILED, "the broker has messages at that offset, but does not return them");
}

static void pull(struct reading *reading)
{
    struct rmq_ask *ask = &reading->ask;
    struct rmq_frame request = {0};
    rmq_pull_encode(
        &(struct rmq_pull){&ask->queue, ask->group, NULL, reading->offset, (int64_t)reading->max_count},
        &request);
    reading->pulls++;
    rmq_ask_send(ask, RMQ_PULLS, &request, on_pulled);
}

void rmq_read(struct broker *broker, const char *group, struct place place, int64_t offset, size_t max_count,
              struct request *request)
{
    struct rmq_client *client = rmq_client_of(broker);
    struct reading *reading = rmq_ask_new(client, sizeof *reading, rmq_client_topic(client, place.topic),
                                          place.queue, group, request);
    reading->offset = offset;
    reading->max_count = max_count < MAX_COUNT ? max_count : MAX_COUNT;
    pull(reading);
}
