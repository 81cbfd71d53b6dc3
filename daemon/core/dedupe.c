#include "core/dedupe.h"

#include "core/key.h"
#include "core/queue.h"
#include "core/subscription.h"

#include <stdlib.h>

struct acked {
    XXH128_hash_t hash;
    int64_t at_ms;
    UT_hash_handle hh;
};

/* False for a message without the key: such messages are never each other's duplicates. */
static bool find(struct queue *queue, const struct message *message, XXH128_hash_t *hash,
                 struct acked **found)
{
    struct key_buffer buffer;
    struct span key = key_find(&queue->sub->config->dedupe_key, message, &buffer);
    *found = NULL;
    if (!key.size)
        return false;
    *hash = XXH3_128bits(key.data, key.size);
    HASH_FIND_BYHASHVALUE(hh, queue->dedupe.oldest, hash, sizeof *hash, (unsigned)hash->low64, *found);
    return true;
}

static void charge(struct queue *queue, int count)
{
    size_t bytes = (size_t)count * heap_bytes(sizeof(struct acked));
    queue->dedupe.bytes += bytes;
    queue->budget->other += bytes;
}

static void forget_oldest(struct queue *queue)
{
    struct acked *oldest = queue->dedupe.oldest;
    HASH_DELETE(hh, queue->dedupe.oldest, oldest);
    free(oldest);
    charge(queue, -1);
}

bool dedupe_has(struct queue *queue, const struct message *message)
{
    XXH128_hash_t hash;
    struct acked *found = NULL;
    return find(queue, message, &hash, &found) && found;
}

void dedupe_add(struct queue *queue, const struct message *message)
{
    XXH128_hash_t hash;
    struct acked *acked = NULL;
    if (!find(queue, message, &hash, &acked) || acked)
        return;
    while (queue->dedupe.oldest && queue->dedupe.bytes >= ration_share(queue) / 4)
        forget_oldest(queue);
    acked = xmalloc(sizeof *acked);
    acked->hash = hash;
    acked->at_ms = clock_now_ms(queue->clock);
    HASH_ADD_BYHASHVALUE(hh, queue->dedupe.oldest, hash, sizeof hash, (unsigned)hash.low64, acked);
    charge(queue, 1);
}

void dedupe_forget(struct queue *queue, int64_t before_ms)
{
    while (queue->dedupe.oldest && queue->dedupe.oldest->at_ms < before_ms)
        forget_oldest(queue);
}
