#include "cli/remote/outbox.h"

#include "base/memory.h"
#include "cli/remote/errand.h"

enum { FULL_COUNT = 16384, FULL_BYTES = 8 << 20 };

void outbox_add(struct outbox *outbox, size_t queue, struct message *message)
{
    ARRAY_PUSH(outbox->letters, outbox->count) = (struct letter){message, queue, -1};
    outbox->bytes += message_copy_bytes(message);
}

bool outbox_is_full(const struct outbox *outbox)
{
    return outbox->count >= FULL_COUNT || outbox->bytes >= FULL_BYTES;
}

bool outbox_write(struct outbox *outbox)
{
    if (!outbox->count)
        return true;
    struct errand *errands = errands_for_queues(
        outbox->queues, (struct errand){.kind = ERRAND_WRITE, .place.topic = outbox->topic});
    /* Sorts the letters by queue: each errand has one stretch of these arrays. */
    struct message *messages = xcalloc(outbox->count, sizeof *messages);
    int64_t *offsets = xcalloc(outbox->count, sizeof *offsets);
    size_t *ranks = xcalloc(outbox->count, sizeof *ranks);
    for (size_t i = 0; i < outbox->count; i++)
        ranks[i] = errands[outbox->letters[i].queue].count++;
    for (size_t queue = 0, start = 0; queue < outbox->queues->count; start += errands[queue++].count) {
        errands[queue].messages = messages + start;
        errands[queue].offsets = offsets + start;
    }
    for (size_t i = 0; i < outbox->count; i++) {
        const struct letter *letter = &outbox->letters[i];
        messages[(size_t)(errands[letter->queue].offsets - offsets) + ranks[i]] = *letter->message;
    }
    bool ok = errands_run(outbox->remote, errands, outbox->queues->count);
    for (size_t i = 0; i < outbox->count; i++) {
        const struct errand *errand = &errands[outbox->letters[i].queue];
        outbox->letters[i].offset = ranks[i] < errand->written ? errand->offsets[ranks[i]] : -1;
    }
    free(ranks);
    free(offsets);
    free(messages);
    free(errands);
    return ok;
}

void outbox_clear(struct outbox *outbox)
{
    for (size_t i = 0; i < outbox->count; i++)
        free(outbox->letters[i].message);
    free(outbox->letters);
    *outbox = (struct outbox){outbox->remote, outbox->topic, outbox->queues};
}
