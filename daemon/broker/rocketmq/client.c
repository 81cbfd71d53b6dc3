#include "broker/rocketmq/client.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* What stays in front of the namespace, in the topics that a broker makes for a group. */
static const char *prefix_of(struct span name)
{
    if (span_starts(name, SPAN(RMQ_RETRY_PREFIX)))
        return RMQ_RETRY_PREFIX;
    return span_starts(name, SPAN("%DLQ%")) ? "%DLQ%" : "";
}

char *rmq_full_name(const struct rmq_client *client, const char *name)
{
    const char *space = client->config->namespace;
    if (!space)
        return xstrdup(name);
    const char *prefix = prefix_of(span_of(name));
    const char *rest = name + strlen(prefix);
    if (span_starts(span_of(rest), span_of(space)) && rest[strlen(space)] == '%')
        return xstrdup(name);
    return xprintf("%s%s%%%s", prefix, space, rest);
}

char *rmq_strip_namespace(const struct rmq_client *client, struct span full_name)
{
    if (!client->config->namespace)
        return span_dup(full_name);
    const char *prefix = prefix_of(full_name);
    char *qualifier = xprintf("%s%s%%", prefix, client->config->namespace);
    size_t length = strlen(qualifier);
    char *name = span_starts(full_name, span_of(qualifier))
                     ? xprintf("%s%.*s", prefix, (int)(full_name.size - length), full_name.data + length)
                     : nullptr;
    free(qualifier);
    return name;
}

char *rmq_retry_topic(const struct subscription_config *subscription)
{
    return xprintf("%s%s", RMQ_RETRY_PREFIX, subscription->group);
}

struct rmq_topic *rmq_client_topic(struct rmq_client *client, const char *name)
{
    char *full_name = rmq_full_name(client, name);
    struct rmq_topic *topic = rmq_directory_topic(client->directory, full_name);
    free(full_name);
    return topic;
}

const char *rmq_unique_id(struct rmq_client *client, char out[RMQ_ID_BYTES])
{
    /* mqadmin reads digits 20 to 27 as milliseconds into the month, and searches only from that time on. */
    uint64_t count = client->id_count++;
    (void)snprintf(out, RMQ_ID_BYTES, "%016" PRIX64 "%04X00000000%04X", client->id_seed + (count >> 32U),
                   (unsigned)(count >> 16U) & 0xFFFFU, (unsigned)count & 0xFFFFU);
    return out;
}

void rmq_queue_init(struct rmq_queue *queue, struct rmq_topic *topic, const char *name)
{
    const char *slash = strrchr(name, '/');
    int64_t id = -1;
    if (!slash || !span_to_int(span_of(slash + 1), &id) || id < 0 || id >= RMQ_MAX_QUEUES)
        *queue = (struct rmq_queue){topic, xstrdup(name), -1};
    else
        *queue = (struct rmq_queue){topic, span_dup((struct span){name, (size_t)(slash - name)}), (int)id};
}

void rmq_queue_clear(struct rmq_queue *queue)
{
    free(queue->broker);
}

void rmq_queue_address(const struct rmq_queue *queue, struct rmq_frame *request)
{
    rmq_frame_add(request, "topic", queue->topic->name);
    rmq_frame_add_int(request, "queueId", queue->id);
    rmq_frame_add(request, "bname", queue->broker);
}

void *rmq_job_new(struct rmq_client *client, size_t bytes, struct request *request, void (*clear)(void *job))
{
    struct rmq_job *job = xcalloc(1, bytes);
    job->client = client;
    job->clear = clear;
    request_hold(&job->request, request);
    LIST_INSERT_HEAD(&client->jobs, job, link);
    return job;
}

void rmq_job_cancel(struct rmq_job *job)
{
    if (job->request)
        broker_cancel(job->request);
    LIST_REMOVE(job, link);
    job->clear(job);
    free(job);
}

void rmq_job_finish(struct rmq_job *job, const struct broker_reply *reply)
{
    request_finish(&job->request, reply);
    rmq_job_cancel(job);
}

void rmq_job_fail(struct rmq_job *job, enum broker_status status, const char *why)
{
    rmq_job_finish(job, &(struct broker_reply){.status = status, .error = why});
}

void rmq_job_refused(struct rmq_job *job, const struct rmq_frame *reply)
{
    struct error err;
    enum broker_status status = rmq_frame_explain(reply, job->client->config, &err);
    rmq_job_fail(job, status, err.text);
}
