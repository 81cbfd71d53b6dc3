/* The RocketMQ back end's entry point and its table of operations. */
#include "broker/open.h"

#include "broker/rocketmq/offset_file.h"
#include "broker/rocketmq/operations.h"
#include "broker/rocketmq/seat.h"
#include "broker/rocketmq/stream.h"
#include "broker/rocketmq/tools.h"
#include "broker/rocketmq/trace.h"
#include "broker/shard.h"

#include <event2/util.h>
#include <stdlib.h>

static void on_request(void *ctx, struct rmq_connection *connection, const struct rmq_frame *request)
{
    rmq_serve(ctx, connection, request);
}

/* Membership ends with the connection that the heartbeat came on. */
static void on_closed(void *ctx, struct rmq_connection *connection, const char *why)
{
    struct rmq_client *client = ctx;
    struct member *member = NULL;
    LIST_FOREACH (member, &client->members, link) {
        struct rmq_seat *seat = NULL;
        LIST_FOREACH (seat, &member->seats, link) {
            if (seat->connection == connection)
                rmq_seat_disconnected(seat, why);
        }
    }
}

static void client_free(struct broker *broker)
{
    struct rmq_client *client = rmq_client_of(broker);
    while (!LIST_EMPTY(&client->members))
        rmq_member_close(LIST_FIRST(&client->members));
    while (!LIST_EMPTY(&client->jobs))
        rmq_job_cancel(LIST_FIRST(&client->jobs));
    rmq_streams_free(client);
    rmq_offset_files_free(client);
    rmq_directory_free(client->directory);
    rmq_network_free(client->network);
    rmq_decoder_clear(&client->decoder);
    free(client);
}

static void trace(struct member *member, const struct trace_record *record)
{
    rmq_tracer_add(member->tracer, record);
}

struct broker *rocketmq_open(const struct broker_setup *setup, struct error *err)
{
    static const struct rmq_network_events events = {on_request, on_closed};
    const struct broker_config *config = &setup->config->broker;
    struct rmq_client *client = xcalloc(1, sizeof *client);
    client->network = rmq_network_new(setup->loop, config, &events, client, err);
    if (!client->network) {
        free(client);
        return NULL;
    }
    client->ops = (struct broker_ops){
        .free = client_free,
        .list_queues = rmq_list_queues,
        .list_group_topics = rmq_list_group_topics,
        .find_offset = rmq_find_offset,
        .get_commit = rmq_get_commit,
        .commit = rmq_commit,
        .read = rmq_read,
        .write = rmq_write,
        .open_stream = rmq_stream_open,
        .set_room = rmq_stream_set_room,
        .close_stream = rmq_stream_close,
        .join = rmq_member_join,
        .retain_queues = rmq_member_retain_queues,
        .release = rmq_member_release,
        .evict = rmq_member_evict,
        .leave = rmq_member_leave,
        .close_member = rmq_member_close,
        .trace = config->trace_topic ? trace : NULL,
        .provision = rmq_provision,
        .list_members = rmq_list_members,
        .queue_for_key = shard_by_java_hash,
        .retry_topic = rmq_retry_topic,
    };
    client->broker.ops = &client->ops;
    client->clock = &setup->loop->clock;
    client->config = config;
    client->state_dir = setup->config->sidecar.state_dir;
    client->id = setup->client_id;
    client->directory = rmq_directory_new(setup->loop, client->network, config);
    evutil_secure_rng_get_bytes(&client->id_seed, sizeof client->id_seed);
    return &client->broker;
}
