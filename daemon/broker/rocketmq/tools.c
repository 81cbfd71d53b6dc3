#include "broker/rocketmq/tools.h"

#include "base/log.h"
#include "broker/rocketmq/fastjson.h"
#include "broker/rocketmq/seat.h"
#include "broker/rocketmq/subscriptions.h"

#include <inttypes.h>
#include <stdlib.h>

static struct member *find_member(const struct rmq_client *client, const struct rmq_frame *request)
{
    struct span group = rmq_frame_field(request, "consumerGroup");
    if (!group.size)
        group = rmq_frame_field(request, "group");
    struct member *member = NULL;
    LIST_FOREACH (member, &client->members, link) {
        if (!member->leaving && span_equal(span_of(member->group), group))
            break;
    }
    return member;
}

static void refresh_lists(struct member *member, const struct rmq_connection *connection)
{
    struct rmq_seat *seat = NULL;
    LIST_FOREACH (seat, &member->seats, link) {
        if (seat->connection == connection)
            rmq_seat_refresh_list(seat);
    }
}

static void reset_queue(struct member *member, const json_t *queue, const json_t *offset)
{
    if (json_is_integer(offset) && json_integer_value(offset) >= 0)
        rmq_member_reset(member, rmq_json_text(queue, "topic"), rmq_json_text(queue, "brokerName"),
                         (int)rmq_json_int(queue, "queueId"), json_integer_value(offset));
}

/* The table's keys are queues; or, if the admin tool said that it is C++, it is a list of queues with
 * offsets. */
static void reset_offsets(struct member *member, const struct rmq_frame *request)
{
    json_t *root = rmq_json_parse(request->body);
    json_t *table = json_object_get(root, "offsetTable");
    if (!json_is_object(table) && !json_is_array(table))
        log_warning("ignoring a malformed offset reset", log_str("group", member->group));
    const char *key = NULL;
    json_t *offset = NULL;
    json_object_foreach (table, key, offset) {
        json_t *queue = rmq_json_parse(span_of(key));
        reset_queue(member, queue, offset);
        json_decref(queue);
    }
    for (size_t i = 0; i < json_array_size(table); i++)
        reset_queue(member, json_array_get(table, i), json_object_get(json_array_get(table, i), "offset"));
    json_decref(root);
}

static json_t *queue_state(struct member *member, const struct rmq_claim *claim, int64_t commit,
                           size_t buffered)
{
    struct clock *clock = member->client->clock;
    int64_t locked_ago_ms = clock_now_ms(clock) - (claim->lease_until_ms - BROKER_LEASE_MS);
    json_int_t locked_unix_ms = claim->lease_until_ms ? clock_unix_ms(clock) - locked_ago_ms : 0;
    json_int_t now_unix_ms = clock_unix_ms(clock);
    return json_pack("{sI sI sI sI sb sb sI sI sI}", "commitOffset", (json_int_t)commit, "cachedMsgCount",
                     (json_int_t)buffered, "cachedMsgMinOffset", (json_int_t)(buffered ? commit : 0),
                     "cachedMsgMaxOffset", (json_int_t)(buffered ? commit + (int64_t)buffered - 1 : 0),
                     "locked", claim->lease_until_ms > clock_now_ms(clock), "droped", claim->revoked,
                     "lastLockTimestamp", locked_unix_ms, "lastPullTimestamp", now_unix_ms,
                     "lastConsumeTimestamp", now_unix_ms);
}

/* A table whose keys are the assigned queues. With a topic, only its queues, and only their offsets. */
static void put_queue_table(struct rmq_buffer *out, struct member *member, struct span topic)
{
    const char *separator = "";
    rmq_put(out, SPAN("{"));
    const struct rmq_seat *seat = NULL;
    LIST_FOREACH (seat, &member->seats, link) {
        for (size_t i = 0; i < seat->claims.count; i++) {
            const struct rmq_claim *claim = seat->claims.all[i];
            if (!claim->assigned || claim->retained ||
                (topic.size && !span_equal(topic, span_of(member->feeds[claim->feed].topic->name))))
                continue;
            int64_t commit = -1;
            size_t buffered = 0;
            member->events->describe(member->ctx, claim->place, &commit, &buffered);
            rmq_put(out, span_of(separator));
            rmq_json_put(out, rmq_claim_json(seat, claim));
            rmq_put(out, SPAN(":"));
            rmq_json_put(out,
                         topic.size ? json_integer(commit) : queue_state(member, claim, commit, buffered));
            separator = ",";
        }
    }
    rmq_put(out, SPAN("}"));
}

static void put_running_info(struct rmq_buffer *out, struct member *member)
{
    char *servers = rmq_directory_servers(member->client->directory);
    char *started = xprintf("%" PRId64, member->joined_unix_ms);
    rmq_put(out, SPAN("{\"properties\":"));
    rmq_json_put(out, json_pack("{ss ss ss ss ss ss ss}", "PROP_CONSUME_TYPE", "CONSUME_PASSIVELY",
                                "PROP_CONSUMEORDERLY", "true", "PROP_CONSUMER_START_TIMESTAMP", started,
                                "PROP_CLIENT_VERSION", "mq-sidecar " VERSION, "PROP_NAMESERVER_ADDR", servers,
                                "PROP_THREADPOOL_CORE_SIZE", "1", "consumerGroup", member->group));
    rmq_put(out, SPAN(",\"subscriptionSet\":"));
    rmq_json_put(out, rmq_subscriptions_json(member, member->joined_unix_ms));
    rmq_put(out, SPAN(",\"statusTable\":{},\"mqTable\":"));
    put_queue_table(out, member, (struct span){0});
    rmq_put(out, SPAN("}"));
    free(started);
    free(servers);
}

void rmq_serve(struct rmq_client *client, struct rmq_connection *connection, const struct rmq_frame *request)
{
    struct member *member = find_member(client, request);
    struct rmq_frame reply = {.code = RMQ_SUCCESS};
    struct rmq_buffer body = {0};
    if (!member) {
        reply = (struct rmq_frame){RMQ_NOT_SUPPORTED, .remark = SPAN("mq-sidecar is not in that group")};
    } else if (request->code == RMQ_MEMBERS_CHANGED) {
        refresh_lists(member, connection);
    } else if (request->code == RMQ_RESET_OFFSETS) {
        reset_offsets(member, request);
    } else if (request->code == RMQ_RUNNING_INFO) {
        put_running_info(&body, member);
    } else if (request->code == RMQ_CONSUMER_OFFSETS) {
        rmq_put(&body, SPAN("{\"messageQueueTable\":"));
        put_queue_table(&body, member, rmq_frame_field(request, "topic"));
        rmq_put(&body, SPAN("}"));
    } else {
        reply.code = RMQ_NOT_SUPPORTED;
        reply.remark = request->code == RMQ_CONSUME_DIRECTLY
                           ? SPAN("mq-sidecar does not deliver a message out of order; use `mq-sidecar seek`")
                           : SPAN("mq-sidecar does not support this request");
    }
    reply.body = rmq_buffer_span(&body);
    rmq_send_reply(connection, request, &reply);
    rmq_buffer_clear(&body);
}
