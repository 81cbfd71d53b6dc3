/* One delivery, and the calls that its handler makes. */
#include "client.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

int64_t mq_unix_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static struct mq_bytes bytes_of(ProtobufCBinaryData bytes)
{
    return (struct mq_bytes){bytes.data ? (const char *)bytes.data : "", bytes.len};
}

static struct mq_message message_of(const Mqsidecar__V1__Message *message, struct mq_property *properties)
{
    for (size_t i = 0; i < message->n_properties; i++) {
        properties[i].name = message->properties[i]->name;
        properties[i].value = bytes_of(message->properties[i]->value);
    }
    return (struct mq_message){
        .id = message->id,
        .topic = message->topic,
        .queue = message->queue,
        .offset = message->offset,
        .key = bytes_of(message->key),
        .tag = message->tag,
        .properties = properties,
        .property_count = message->n_properties,
        .body = bytes_of(message->body),
        .tombstone = message->tombstone,
        .born_unix_ms = message->born_unix_ms,
        .stored_unix_ms = message->stored_unix_ms,
        .record_key = bytes_of(message->key_is_record_key ? message->key : message->record_key),
    };
}

struct mq_job *mq_job_new(struct mq_client *client, Mqsidecar__V1__SidecarFrame *frame)
{
    const Mqsidecar__V1__Delivery *delivery = frame->delivery;
    size_t count = delivery->n_messages;
    size_t size = sizeof(struct mq_job) + count * sizeof(struct mq_message);
    for (size_t i = 0; i < count; i++)
        size += delivery->messages[i]->n_properties * sizeof(struct mq_property);

    struct mq_job *job = mq_must(malloc(size));
    *job = (struct mq_job){
        .delivery = {.messages = job->messages,
                     .count = count,
                     .attempt = delivery->attempt,
                     .replay = delivery->replay,
                     .lease_epoch = delivery->lease_epoch,
                     .deadline_unix_ms = delivery->deadline_unix_ms,
                     .context = client->options.context},
        .client = client,
        .frame = frame,
        .token = delivery->token,
        .latest_deadline_unix_ms = delivery->deadline_unix_ms + client->max_extension_ms,
        .cancel_fd = -1,
    };
    struct mq_property *properties = (struct mq_property *)(job->messages + count);
    for (size_t i = 0; i < count; i++) {
        job->messages[i] = message_of(delivery->messages[i], properties);
        properties += job->messages[i].property_count;
    }
    return job;
}

void mq_job_free(struct mq_job *job)
{
    if (job->cancel_fd >= 0)
        close(job->cancel_fd);
    mq_wire_free(job->frame);
    free(job->reason);
    free(job);
}

static bool too_late(const struct mq_job *job, int64_t now_unix_us)
{
    return job->cancelled || now_unix_us / 1000 > job->delivery.deadline_unix_ms;
}

void mq_job_run(struct mq_job *job, int64_t now_unix_us)
{
    const struct mq_options *options = &job->client->options;
    job->not_started = too_late(job, now_unix_us);
    if (job->not_started)
        return;
    if (options->batch_handler) {
        job->result = options->batch_handler(&job->delivery);
        return;
    }
    for (size_t i = 0; i < job->delivery.count; i++) {
        job->not_started = i > 0 && too_late(job, mq_unix_us());
        if (!job->not_started)
            job->result = options->handler(&job->delivery, &job->messages[i]);
        if (job->not_started || job->result != MQ_ACK) {
            mq_set_failed_index(&job->delivery, i);
            return;
        }
    }
}

void mq_job_interrupt(struct mq_job *job)
{
    job->cancelled = true;
    if (job->cancel_fd >= 0)
        eventfd_write(job->cancel_fd, 1);
    if (!job->client->options.no_signals)
        pthread_kill(job->thread, SIGURG);
}

static struct mq_job *job_of(struct mq_delivery *delivery)
{
    return (struct mq_job *)delivery;
}

__attribute__((format(printf, 2, 0))) static void set_reason(struct mq_job *job, const char *format,
                                                             va_list arguments)
{
    /* With room for one more character, so that the cut which counts is made between characters. */
    char reason[MQ_MAX_REASON_BYTES + 4];
    if (vsnprintf(reason, sizeof reason, format, arguments) < 0)
        return;
    free(job->reason);
    job->reason = mq_must(strdup(reason));
}

enum mq_result mq_retry(struct mq_delivery *delivery, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_reason(job_of(delivery), format, arguments);
    va_end(arguments);
    return MQ_RETRY;
}

enum mq_result mq_reject(struct mq_delivery *delivery, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_reason(job_of(delivery), format, arguments);
    va_end(arguments);
    return MQ_REJECT;
}

enum mq_result mq_unavailable(struct mq_delivery *delivery, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_reason(job_of(delivery), format, arguments);
    va_end(arguments);
    return MQ_UNAVAILABLE;
}

void mq_set_retry_delay(struct mq_delivery *delivery, uint32_t delay_ms)
{
    job_of(delivery)->delay_ms = delay_ms;
}

void mq_set_failed_index(struct mq_delivery *delivery, size_t index)
{
    job_of(delivery)->position = index < delivery->count ? (uint32_t)index + 1 : 0;
}

void mq_extend(struct mq_delivery *delivery)
{
    struct mq_job *job = job_of(delivery);
    struct mq_client *client = job->client;
    pthread_mutex_lock(&client->lock);
    if (!job->cancelled) {
        int64_t deadline = mq_unix_us() / 1000 + client->ack_deadline_ms;
        if (deadline > job->latest_deadline_unix_ms)
            deadline = job->latest_deadline_unix_ms;
        if (deadline > delivery->deadline_unix_ms)
            delivery->deadline_unix_ms = deadline;
        mq_wire_extend(&client->out, job->token);
        mq_wire_flush(client);
    }
    pthread_mutex_unlock(&client->lock);
}

bool mq_cancelled(const struct mq_delivery *delivery)
{
    return ((const struct mq_job *)delivery)->cancelled;
}

int mq_cancel_fd(struct mq_delivery *delivery)
{
    struct mq_job *job = job_of(delivery);
    pthread_mutex_lock(&job->client->lock);
    if (job->cancel_fd < 0)
        job->cancel_fd = eventfd(job->cancelled ? 1 : 0, EFD_CLOEXEC | EFD_NONBLOCK);
    pthread_mutex_unlock(&job->client->lock);
    return job->cancel_fd;
}

const struct mq_bytes *mq_find_property(const struct mq_message *message, const char *name)
{
    for (size_t i = message->property_count; i-- > 0;) {
        if (strcmp(message->properties[i].name, name) == 0)
            return &message->properties[i].value;
    }
    return NULL;
}
