/* Frames to and from the socket. */
#include "client.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

void *mq_must(void *memory)
{
    if (!memory) {
        (void)fputs("mq-sidecar: out of memory\n", stderr);
        abort();
    }
    return memory;
}

static void reserve(struct mq_buffer *buffer, size_t bytes)
{
    if (buffer->capacity - buffer->size >= bytes)
        return;
    buffer->capacity = 2 * buffer->size + bytes;
    buffer->data = mq_must(realloc(buffer->data, buffer->capacity));
}

bool mq_wire_read(int fd, struct mq_buffer *in)
{
    reserve(in, MQ_SMALL_FRAME_BYTES);
    ssize_t got;
    do {
        got = recv(fd, in->data + in->size, in->capacity - in->size, 0);
    } while (got < 0 && errno == EINTR);
    if (got > 0)
        in->size += (size_t)got;
    return got > 0;
}

/* protobuf-c allocates each field by itself, which costs more than decoding it. So a frame's fields are cut
 * from a block, which the frame heads, and from further blocks if that runs out. */
struct block {
    Mqsidecar__V1__SidecarFrame frame;
    struct block *next;
    size_t used, size;
    max_align_t room[];
};

static struct block *block_new(size_t size, struct block *next)
{
    struct block *block = mq_must(malloc(sizeof *block + size));
    block->next = next;
    block->used = 0;
    block->size = size;
    return block;
}

static void *block_cut(void *first, size_t size)
{
    struct block *head = first;
    struct block *block = head->next ? head->next : head;
    size = (size + _Alignof(max_align_t) - 1) & ~(_Alignof(max_align_t) - 1);
    if (block->size - block->used < size)
        block = head->next = block_new(size + MQ_SMALL_FRAME_BYTES / 4, head->next);
    block->used += size;
    return (char *)block->room + block->used - size;
}

static void block_keep(void *first, void *field)
{
}

Mqsidecar__V1__SidecarFrame *mq_wire_unpack(const uint8_t *bytes, size_t size)
{
    enum { STRUCT_BYTES = 672 }; /* what one message takes beyond its bytes */
    struct block *block = block_new(size + STRUCT_BYTES, NULL);
    ProtobufCAllocator allocator = {block_cut, block_keep, block};
    const Mqsidecar__V1__SidecarFrame *frame = mqsidecar__v1__sidecar_frame__unpack(&allocator, size, bytes);
    if (!frame) {
        mq_wire_free(&block->frame);
        return NULL;
    }
    block->frame = *frame;
    return &block->frame;
}

void mq_wire_free(Mqsidecar__V1__SidecarFrame *frame)
{
    for (struct block *block = (struct block *)frame, *next; block; block = next) {
        next = block->next;
        free(block);
    }
}

void mq_wire_flush(struct mq_client *client)
{
    struct mq_buffer *out = &client->out;
    for (size_t done = 0; done < out->size;) {
        ssize_t sent = send(client->fd, out->data + done, out->size - done, MSG_NOSIGNAL);
        if (sent >= 0) {
            done += (size_t)sent;
        } else if (errno != EINTR) {
            shutdown(client->fd, SHUT_RDWR);
            break;
        }
    }
    out->size = 0;
}

/* The length of the well-formed UTF-8 character at text (RFC 3629, section 4), or 0. */
static size_t character_length(const unsigned char *text)
{
    unsigned char first = text[0];
    if (first < 0x80)
        return 1;
    if (first < 0xC2 || first > 0xF4)
        return 0;
    unsigned char low = first == 0xE0 ? 0xA0 : first == 0xF0 ? 0x90 : 0x80;
    unsigned char high = first == 0xED ? 0x9F : first == 0xF4 ? 0x8F : 0xBF;
    if (text[1] < low || text[1] > high)
        return 0;
    size_t length = first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4;
    for (size_t i = 2; i < length; i++) {
        if ((text[i] & 0xC0) != 0x80)
            return 0;
    }
    return length;
}

/* Copies the whole characters that fit, with '?' for each byte that is not UTF-8. */
static char *clean_text(char clean[MQ_MAX_REASON_BYTES + 1], const char *text)
{
    size_t size = 0;
    while (text[size]) {
        size_t length = character_length((const unsigned char *)text + size);
        const char *character = length ? text + size : "?";
        length = length ? length : 1;
        if (size + length > MQ_MAX_REASON_BYTES)
            break;
        memcpy(clean + size, character, length);
        size += length;
    }
    clean[size] = '\0';
    return clean;
}

static void append(struct mq_buffer *out, const Mqsidecar__V1__AppFrame *frame)
{
    size_t size = mqsidecar__v1__app_frame__get_packed_size(frame);
    uint32_t prefix = htonl((uint32_t)size);
    reserve(out, sizeof prefix + size);
    memcpy(out->data + out->size, &prefix, sizeof prefix);
    out->size += sizeof prefix;
    out->size += mqsidecar__v1__app_frame__pack(frame, out->data + out->size);
}

#define FRAME(KIND, member)                                                     \
    (&(Mqsidecar__V1__AppFrame){                                                \
        .base = PROTOBUF_C_MESSAGE_INIT(&mqsidecar__v1__app_frame__descriptor), \
        .kind_case = MQSIDECAR__V1__APP_FRAME__KIND_##KIND,                     \
        .member = &(member),                                                    \
    })

void mq_wire_subscribe(struct mq_buffer *out, const struct mq_options *options, int concurrency)
{
    char subscription[MQ_MAX_REASON_BYTES + 1];
    char app_name[MQ_MAX_REASON_BYTES + 1];
    Mqsidecar__V1__Subscribe subscribe = MQSIDECAR__V1__SUBSCRIBE__INIT;
    subscribe.subscription = clean_text(subscription, options->subscription);
    subscribe.app_name = clean_text(app_name, options->app_name);
    subscribe.concurrency = (uint32_t)concurrency;
    subscribe.answers_cancelled = true;
    subscribe.reports_running = true;
    append(out, FRAME(SUBSCRIBE, subscribe));
}

void mq_wire_report_running(struct mq_buffer *out, const struct mq_job *job)
{
    const Mqsidecar__V1__Delivery *delivery = job->frame->delivery;
    for (size_t i = 0; i < delivery->n_messages; i++) {
        const Mqsidecar__V1__Message *message = delivery->messages[i];
        Mqsidecar__V1__Running running = MQSIDECAR__V1__RUNNING__INIT;
        running.token = job->token;
        running.topic = message->topic;
        running.queue = message->queue;
        running.offset = message->offset;
        running.id = message->id;
        running.key = message->key;
        if (running.key.len > MQ_MAX_RUNNING_KEY_BYTES)
            running.key.len = MQ_MAX_RUNNING_KEY_BYTES;
        append(out, FRAME(RUNNING, running));
    }
}

static void append_failure(struct mq_buffer *out, const struct mq_job *job)
{
    char reason[MQ_MAX_REASON_BYTES + 1];
    clean_text(reason, job->reason ? job->reason : job->not_started ? "" : "the handler failed");
    if (job->result == MQ_REJECT) {
        Mqsidecar__V1__Reject reject = MQSIDECAR__V1__REJECT__INIT;
        reject.token = job->token;
        reject.reason = reason;
        reject.position = job->position;
        append(out, FRAME(REJECT, reject));
        return;
    }
    Mqsidecar__V1__Retry retry = MQSIDECAR__V1__RETRY__INIT;
    retry.token = job->token;
    retry.reason = reason;
    retry.delay_ms = job->delay_ms;
    retry.position = job->position;
    if (job->not_started)
        retry.cause = MQSIDECAR__V1__RETRY__CAUSE__NOT_STARTED;
    else if (job->result == MQ_UNAVAILABLE)
        retry.cause = MQSIDECAR__V1__RETRY__CAUSE__UNAVAILABLE;
    append(out, FRAME(RETRY, retry));
}

void mq_wire_answer(struct mq_buffer *out, const struct mq_job *job)
{
    if (job->not_started || job->result != MQ_ACK) {
        append_failure(out, job);
        return;
    }
    Mqsidecar__V1__Ack ack = MQSIDECAR__V1__ACK__INIT;
    ack.token = job->token;
    append(out, FRAME(ACK, ack));
}

void mq_wire_extend(struct mq_buffer *out, uint64_t token)
{
    Mqsidecar__V1__Extend extend = MQSIDECAR__V1__EXTEND__INIT;
    extend.token = token;
    append(out, FRAME(EXTEND, extend));
}

void mq_wire_capacity(struct mq_buffer *out, int concurrency)
{
    Mqsidecar__V1__Capacity capacity = MQSIDECAR__V1__CAPACITY__INIT;
    capacity.concurrency = (uint32_t)concurrency;
    append(out, FRAME(CAPACITY, capacity));
}

void mq_wire_drain(struct mq_buffer *out)
{
    Mqsidecar__V1__Drain drain = MQSIDECAR__V1__DRAIN__INIT;
    append(out, FRAME(DRAIN, drain));
}
