#include "apps/outlet.h"

#include "apps/wire.h"
#include "base/memory.h"

#include <errno.h>
#include <event2/buffer.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum {
    COPY_MAX_BYTES = 16 * 1024,
    /* SIOCOUTQ counts each unread write as its bytes, and at least this much besides. */
    WRITE_OVERHEAD = 512,
};

void outlet_init(struct outlet *outlet, int fd, struct stage *stage)
{
    *outlet = (struct outlet){.fd = fd, .stage = stage, .unsent = evbuffer_new()};
}

void outlet_clear(struct outlet *outlet)
{
    if (outlet->stage->owner == outlet) {
        outlet->stage->owner = NULL;
        outlet->stage->size = 0;
    }
    evbuffer_free(outlet->unsent);
}

/* Returns how much was written. The reader notices an app that has gone, once its last answers are in. */
static size_t note_write(struct outlet *outlet, ssize_t result)
{
    if (result < 0 && errno != EAGAIN && errno != EINTR && errno != ENOBUFS && errno != ENOMEM)
        outlet->broken = true;
    if (result <= 0)
        return 0;
    outlet->write_starts[outlet->write_count++ % OUTLET_WRITES] = outlet->written;
    outlet->written += (uint64_t)result;
    return (size_t)result;
}

static void unstage(struct stage *stage, size_t from)
{
    if (stage->size > from)
        evbuffer_add(stage->owner->unsent, stage->bytes + from, stage->size - from);
    stage->size = 0;
}

void outlet_flush(struct outlet *outlet)
{
    struct stage *stage = outlet->stage;
    size_t staged = stage->owner == outlet ? stage->size : 0;
    if (staged && outlet->queued - outlet->written == staged) {
        unstage(stage, note_write(outlet, send(outlet->fd, stage->bytes, staged, MSG_NOSIGNAL)));
    } else if (outlet->queued > outlet->written) {
        if (staged)
            unstage(stage, 0);
        while (outlet->queued > outlet->written &&
               note_write(outlet, evbuffer_write(outlet->unsent, outlet->fd)))
            continue;
    }
    if (outlet->broken)
        evbuffer_drain(outlet->unsent, SIZE_MAX);
    outlet->blocked = outlet->queued > outlet->written;
}

/* Room for up to STAGE_BYTES at the end of the outlet's output. */
static char *reserve(struct outlet *outlet, size_t bytes)
{
    struct stage *stage = outlet->stage;
    if (stage->owner != outlet) {
        unstage(stage, 0);
        stage->owner = outlet;
    } else if (stage->size + bytes > STAGE_BYTES && outlet->blocked) {
        unstage(stage, 0);
    } else if (stage->size + bytes > STAGE_BYTES) {
        outlet_flush(outlet);
    }
    return stage->bytes + stage->size;
}

static void commit(struct outlet *outlet, const char *end)
{
    size_t size = (size_t)(end - outlet->stage->bytes);
    outlet->queued += size - outlet->stage->size;
    outlet->stage->size = size;
}

uint64_t outlet_add(struct outlet *outlet, struct span bytes)
{
    while (bytes.size) {
        size_t size = bytes.size < STAGE_BYTES ? bytes.size : STAGE_BYTES;
        commit(outlet, mempcpy(reserve(outlet, size), bytes.data, size));
        bytes = (struct span){bytes.data + size, bytes.size - size};
    }
    return outlet->queued;
}

static void on_body_sent(const void *data, size_t size, void *payload)
{
    payload_release(payload);
}

static void add_large_message(struct outlet *outlet, const struct handover *handover,
                              const struct wire_sizes *sizes, size_t i)
{
    struct payload *payload = handover->payloads[i];
    struct span body = payload->message.body;
    char *head = xmalloc(wire_message_head_max(handover, sizes, i));
    outlet_add(outlet, (struct span){head, (size_t)(wire_message_head(head, handover, sizes, i) - head)});
    free(head);
    unstage(outlet->stage, 0);
    if (body.size)
        evbuffer_add_reference(outlet->unsent, body.data, body.size, on_body_sent, payload_retain(payload));
    outlet->queued += body.size;
}

uint64_t outlet_add_delivery(struct outlet *outlet, const struct handover *handover)
{
    struct wire_sizes sizes;
    commit(outlet, wire_delivery_head(reserve(outlet, WIRE_DELIVERY_HEAD_MAX), handover, &sizes));
    for (size_t i = 0; i < handover->count; i++) {
        struct span body = handover->payloads[i]->message.body;
        if (sizes.messages[i] > COPY_MAX_BYTES) {
            add_large_message(outlet, handover, &sizes, i);
            continue;
        }
        char *out = reserve(outlet, wire_message_head_max(handover, &sizes, i) + body.size);
        out = wire_message_head(out, handover, &sizes, i);
        span_put(&out, body);
        commit(outlet, out);
    }
    if (!outlet->blocked && outlet->queued - outlet->written > STAGE_BYTES)
        outlet_flush(outlet);
    return outlet->queued;
}

/* Walks back through the last writes for as long as the kernel's count could include them. */
static uint64_t first_maybe_unread(const struct outlet *outlet, uint64_t in_kernel)
{
    uint64_t at = outlet->written;
    for (uint64_t i = 1; in_kernel > WRITE_OVERHEAD; i++) {
        uint64_t bytes = in_kernel - WRITE_OVERHEAD;
        bool is_known = i <= outlet->write_count && i <= OUTLET_WRITES;
        uint64_t size = at - (is_known ? outlet->write_starts[(outlet->write_count - i) % OUTLET_WRITES] : 0);
        if (bytes <= size || !is_known)
            return bytes < at ? at - bytes : 0;
        in_kernel = bytes - size;
        at -= size;
    }
    return at;
}

uint64_t outlet_read_mark(struct outlet *outlet, bool reset)
{
    int in_kernel = 0;
    uint64_t mark = outlet->written;
    if (reset && outlet->write_count)
        mark = outlet->write_starts[(outlet->write_count - 1) % OUTLET_WRITES];
    else if (ioctl(outlet->fd, SIOCOUTQ, &in_kernel) == 0 && in_kernel > 0)
        mark = first_maybe_unread(outlet, (uint64_t)in_kernel);
    if (in_kernel > 0 && mark == outlet->written && mark)
        mark--;
    if (mark > outlet->read)
        outlet->read = mark;
    return outlet->read;
}
