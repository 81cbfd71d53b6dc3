/* Finds offsets in a queue, and reads and writes a group's. */
#include "broker/rocketmq/ask.h"
#include "broker/rocketmq/fastjson.h"
#include "broker/rocketmq/member.h"
#include "broker/rocketmq/offset_file.h"
#include "broker/rocketmq/operations.h"
#include "broker/rocketmq/pull.h"

#include <stdlib.h>

enum { SCAN_COUNT = 32, MAX_SCANS = 64 };

/* Every broker has this group, for its own tools to read under. */
static const char tools_group[] = "TOOLS_CONSUMER";

struct question {
    struct rmq_ask ask;
    int64_t unix_ms, offset;
    int scans;
    bool zero_matters;
};

static struct question *question_new(struct broker *broker, struct place place, const char *group,
                                     struct request *request, struct rmq_frame *frame)
{
    struct rmq_client *client = rmq_client_of(broker);
    struct question *question = rmq_ask_new(client, sizeof *question, rmq_client_topic(client, place.topic),
                                            place.queue, group, request);
    rmq_queue_address(&question->ask.queue, frame);
    rmq_frame_add(frame, "consumerGroup", question->ask.group);
    return question;
}

static void answer(struct question *question, int64_t offset)
{
    rmq_job_finish(&question->ask.job, &(struct broker_reply){.offset = offset});
}

/* Fails the job if the reply has none. */
static bool take_offset(struct question *question, const struct rmq_frame *reply)
{
    if (reply->code == RMQ_SUCCESS && rmq_frame_int(reply, "offset", &question->offset))
        return true;
    rmq_job_refused(&question->ask.job, reply);
    return false;
}

static void on_bound(void *ask, const struct rmq_frame *reply)
{
    struct question *question = ask;
    /* A queue that has never had a message starts at -1 on some versions. */
    if (take_offset(question, reply))
        answer(question, question->offset < 0 ? 0 : question->offset);
}

static void scan(struct question *question);

/* If the scan fails, the offset so far is early, which skips nothing. */
static void on_scanned(void *ask, const struct rmq_frame *reply)
{
    struct question *question = ask;
    struct rmq_pulled pulled;
    bool more = rmq_pull_decode(reply, question->offset, &pulled) && pulled.records.size;
    struct rmq_records records = {.decoder = &question->ask.job.client->decoder, .rest = pulled.records};
    while (more && rmq_records_next(&records)) {
        more = records.store_unix_ms < question->unix_ms;
        question->offset = records.message.offset + more;
    }
    rmq_records_end(&records);
    if (more && !records.broken && question->scans < MAX_SCANS)
        scan(question);
    else
        answer(question, question->offset);
}

static void scan(struct question *question)
{
    struct rmq_frame request = {0};
    rmq_pull_encode(&(struct rmq_pull){&question->ask.queue, tools_group, NULL, question->offset, SCAN_COUNT},
                    &request);
    question->scans++;
    rmq_ask_send(&question->ask, RMQ_PULLS, &request, on_scanned);
}

/* Old brokers give the message nearest to the time, on either side, and any one of several with equal times.
 * So we asked for a moment earlier, and step forward from there. */
static void on_near_time(void *ask, const struct rmq_frame *reply)
{
    struct question *question = ask;
    if (!take_offset(question, reply))
        return;
    if (question->offset < 0)
        question->offset = 0;
    scan(question);
}

void rmq_find_offset(struct broker *broker, struct place place, struct position position,
                     struct request *request)
{
    struct rmq_frame frame = {.code = position.kind == POSITION_EARLIEST ? RMQ_MIN_OFFSET : RMQ_MAX_OFFSET};
    struct question *question = question_new(broker, place, NULL, request, &frame);
    if (position.kind == POSITION_TIME) {
        frame.code = RMQ_OFFSET_BY_TIME;
        question->unix_ms = position.value;
        rmq_frame_add_int(&frame, "timestamp", position.value - 1);
    }
    rmq_ask_send(&question->ask, RMQ_CONTROL, &frame,
                 position.kind == POSITION_TIME ? on_near_time : on_bound);
}

/* Without the table, 0 stands: that may repeat history, but skips nothing. */
static void on_all_offsets(void *ask, const struct rmq_frame *reply)
{
    struct question *question = ask;
    const struct rmq_queue *queue = &question->ask.queue;
    json_t *root = reply->code == RMQ_SUCCESS ? rmq_json_parse(reply->body) : NULL;
    const json_t *table = json_object_get(root, "offsetTable");
    char *key = xprintf("%s@%s", queue->topic->name, question->ask.group);
    char *id = xprintf("%d", queue->id);
    bool absent = json_is_object(table) && !json_object_get(json_object_get(table, key), id);
    free(id);
    free(key);
    json_decref(root);
    answer(question, absent ? -1 : 0);
}

static void on_commit_read(void *ask, const struct rmq_frame *reply)
{
    struct question *question = ask;
    if (reply->code == RMQ_NO_OFFSET) {
        answer(question, -1);
    } else if (take_offset(question, reply)) {
        /* 4.9 also answers 0 for a group that has no offset in a young queue. Only its whole table tells. */
        if (question->offset == 0 && question->zero_matters && reply->version < RMQ_VERSION_5_0)
            rmq_ask_send(&question->ask, RMQ_CONTROL, &(struct rmq_frame){.code = RMQ_ALL_OFFSETS},
                         on_all_offsets);
        else
            answer(question, question->offset);
    }
}

void rmq_get_commit(struct broker *broker, struct member *member, const char *group, struct place place,
                    struct request *request)
{
    if (member && member->offset_file) {
        rmq_offset_file_get(member->offset_file, group, place, request);
        return;
    }
    struct rmq_frame frame = {.code = RMQ_QUERY_OFFSET};
    struct question *question = question_new(broker, place, group, request, &frame);
    question->zero_matters =
        member && member->start != POSITION_EARLIEST && strcmp(question->ask.group, member->group) == 0;
    rmq_frame_add(&frame, "setZeroIfNotFound", "false");
    rmq_ask_send(&question->ask, RMQ_CONTROL, &frame, on_commit_read);
}

static void on_committed(void *ask, const struct rmq_frame *reply)
{
    struct question *question = ask;
    if (reply->code == RMQ_SUCCESS)
        answer(question, question->offset);
    else
        rmq_job_refused(&question->ask.job, reply);
}

void rmq_commit(struct broker *broker, struct member *member, const char *group, struct place place,
                int64_t offset, struct request *request)
{
    if (member && member->offset_file) {
        rmq_offset_file_set(member->offset_file, group, place, offset, request);
        return;
    }
    struct rmq_frame frame = {.code = RMQ_COMMIT};
    struct question *question = question_new(broker, place, group, request, &frame);
    question->offset = offset;
    rmq_frame_add_int(&frame, "commitOffset", offset);
    rmq_ask_send(&question->ask, RMQ_CONTROL, &frame, on_committed);
}
