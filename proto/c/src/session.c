/* The protocol's state: deliveries, cancellations and capacity. */
#include "client.h"

#include <arpa/inet.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum { RUNNING_REVISION = 2 }; /* the first protocol revision that accepts Running */

static int smaller(int a, int b)
{
    return a < b ? a : b;
}

/* A cancelled handler occupies a slot, so each one that has a spare worker adds a slot. The sidecar does not
 * count unreported handlers, so their slots are withheld here. */
static int compute_capacity(const struct mq_client *client)
{
    const struct mq_options *options = &client->options;
    int spares = smaller(client->cancelled_count, options->spare_workers);
    return smaller(options->concurrency + spares - client->unreported_count, MQ_MAX_CONCURRENCY);
}

/* Not before Subscribed: the first Capacity ends the list of Running frames. */
static void update_capacity(struct mq_client *client)
{
    int capacity = compute_capacity(client);
    if (client->subscribed && capacity != client->capacity) {
        client->capacity = capacity;
        mq_wire_capacity(&client->out, capacity);
    }
}

void mq_session_open(struct mq_client *client, int fd)
{
    client->fd = fd;
    client->max_frame_bytes = MQ_SMALL_FRAME_BYTES;
    client->capacity = -1;
    mq_wire_subscribe(&client->out, &client->options, compute_capacity(client));
}

static void stop_waiting(struct mq_client *client, struct mq_job *job)
{
    TAILQ_REMOVE(&client->waiting, job, link);
    client->waiting_count--;
}

static void hand_back(struct mq_client *client, struct mq_job *job)
{
    job->not_started = true;
    mq_wire_answer(&client->out, job);
    mq_job_free(job);
}

static void hand_back_waiting(struct mq_client *client)
{
    struct mq_job *next = TAILQ_FIRST(&client->waiting);
    TAILQ_INIT(&client->waiting);
    client->waiting_count = 0;
    while (next) {
        struct mq_job *job = next;
        next = TAILQ_NEXT(job, link);
        hand_back(client, job);
    }
}

static void cancel_running(struct mq_client *client, struct mq_job *job)
{
    TAILQ_REMOVE(&client->live, job, link);
    TAILQ_INSERT_TAIL(&client->cancelled, job, link);
    client->cancelled_count++;
    mq_job_interrupt(job);
}

void mq_session_close(struct mq_client *client)
{
    hand_back_waiting(client);
    while (!TAILQ_EMPTY(&client->live))
        cancel_running(client, TAILQ_FIRST(&client->live));
    for (struct mq_job *job = TAILQ_FIRST(&client->cancelled); job; job = TAILQ_NEXT(job, link))
        job->unreported = true;
    client->unreported_count = client->cancelled_count;
    shutdown(client->fd, SHUT_RDWR); /* a forked child may hold a copy of the descriptor */
    close(client->fd);
    client->fd = -1;
    client->subscribed = false;
    client->in.size = 0;
    client->out.size = 0;
    eventfd_write(client->wake_fd, 1);
}

/* Both lists are oldest first, and deadlines pass in that order, so the search is short. */
static struct mq_job *find(struct mq_jobs *jobs, uint64_t token)
{
    struct mq_job *job = TAILQ_FIRST(jobs);
    while (job && job->token != token)
        job = TAILQ_NEXT(job, link);
    return job;
}

static void on_cancel(struct mq_client *client, uint64_t token)
{
    struct mq_job *job = find(&client->live, token);
    if (job) {
        cancel_running(client, job);
        update_capacity(client);
        return;
    }
    job = find(&client->waiting, token);
    if (job) {
        stop_waiting(client, job);
        hand_back(client, job);
    }
}

static void on_delivery(struct mq_client *client, struct mq_job *job)
{
    if (client->draining) {
        hand_back(client, job);
        return;
    }
    TAILQ_INSERT_TAIL(&client->waiting, job, link);
    client->waiting_count++;
}

static void report_running(struct mq_client *client)
{
    for (struct mq_job *job = TAILQ_FIRST(&client->cancelled); job; job = TAILQ_NEXT(job, link)) {
        mq_wire_report_running(&client->out, job);
        job->unreported = false;
    }
    client->unreported_count = 0;
}

static void on_subscribed(struct mq_client *client, const Mqsidecar__V1__Subscribed *subscribed)
{
    client->ack_deadline_ms = subscribed->ack_deadline_ms;
    client->max_extension_ms = subscribed->max_extension_ms;
    client->max_frame_bytes = subscribed->max_frame_bytes;
    client->retry_ms = 0;
    client->subscribed = true;
    if (subscribed->revision >= RUNNING_REVISION)
        report_running(client);
    update_capacity(client);
    mq_client_log(client, "subscribed");
}

/* Takes over the frame. False if the connection must end. */
static bool on_frame(struct mq_client *client, Mqsidecar__V1__SidecarFrame *frame)
{
    bool go_on = true;
    switch (frame->kind_case) {
    case MQSIDECAR__V1__SIDECAR_FRAME__KIND_DELIVERY:
        on_delivery(client, mq_job_new(client, frame));
        return true;
    case MQSIDECAR__V1__SIDECAR_FRAME__KIND_SUBSCRIBED:
        on_subscribed(client, frame->subscribed);
        break;
    case MQSIDECAR__V1__SIDECAR_FRAME__KIND_CANCEL:
        on_cancel(client, frame->cancel->token);
        break;
    case MQSIDECAR__V1__SIDECAR_FRAME__KIND_DRAINED:
        client->drained = true;
        eventfd_write(client->wake_fd, 1);
        break;
    case MQSIDECAR__V1__SIDECAR_FRAME__KIND_ERROR:
        mq_client_log(client, "the sidecar says: %s", frame->error->message);
        client->refused = !frame->error->retryable;
        go_on = false;
        break;
    default: /* from a newer sidecar */
        break;
    }
    mq_wire_free(frame);
    return go_on;
}

bool mq_session_receive(struct mq_client *client)
{
    struct mq_buffer *in = &client->in;
    size_t done = 0;
    uint32_t size;
    while (in->size - done >= sizeof size) {
        memcpy(&size, in->data + done, sizeof size);
        size = ntohl(size);
        if (size > client->max_frame_bytes) {
            mq_client_log(client, "the sidecar sent an oversized frame (%u bytes)", size);
            return false;
        }
        if (in->size - done - sizeof size < size)
            break;
        Mqsidecar__V1__SidecarFrame *frame = mq_wire_unpack(in->data + done + sizeof size, size);
        if (!frame)
            mq_client_log(client, "the sidecar sent a malformed frame");
        if (!frame || !on_frame(client, frame))
            return false;
        done += sizeof size + size;
    }
    in->size -= done;
    if (done > 0)
        memmove(in->data, in->data + done, in->size);
    return true;
}

struct mq_job *mq_session_start(struct mq_client *client)
{
    struct mq_job *job = TAILQ_FIRST(&client->waiting);
    if (!job || client->running >= client->options.concurrency + client->options.spare_workers)
        return NULL;
    stop_waiting(client, job);
    TAILQ_INSERT_TAIL(&client->live, job, link);
    client->running++;
    job->thread = pthread_self();
    return job;
}

void mq_session_finish(struct mq_client *client, struct mq_job *job)
{
    client->running--;
    if (job->cancelled) {
        TAILQ_REMOVE(&client->cancelled, job, link);
        client->cancelled_count--;
        client->unreported_count -= job->unreported;
        /* Before the answer, or the sidecar would fill the slot that is about to go. */
        update_capacity(client);
    } else {
        TAILQ_REMOVE(&client->live, job, link);
    }
    if (!job->unreported)
        mq_wire_answer(&client->out, job);
    mq_job_free(job);
    if (client->draining || client->fd < 0)
        eventfd_write(client->wake_fd, 1);
}

void mq_session_drain(struct mq_client *client)
{
    client->draining = true;
    if (client->fd >= 0) {
        mq_wire_drain(&client->out);
        hand_back_waiting(client);
    }
}
