#include "core/tombstones.h"

#include "base/hash.h"

#include <stdlib.h>

uint64_t tombstone_get_identity(struct span id, int64_t stored_unix_ms)
{
    return XXH3_64bits_withSeed(id.data, id.size, (uint64_t)stored_unix_ms);
}

size_t tombstones_find_index(const struct tombstones *tombstones, int64_t offset)
{
    size_t low = 0;
    for (size_t high = tombstones->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (tombstones->items[middle].offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void tombstones_add(struct tombstones *tombstones, struct tombstone tombstone)
{
    size_t index = tombstones_find_index(tombstones, tombstone.offset);
    if (index == tombstones->count || tombstones->items[index].offset != tombstone.offset) {
        tombstones->items = xrealloc(tombstones->items, (tombstones->count / 64 + 1) * 64 * sizeof tombstone);
        memmove(&tombstones->items[index + 1], &tombstones->items[index],
                (tombstones->count++ - index) * sizeof tombstone);
    }
    tombstones->items[index] = tombstone;
}

bool tombstones_contain(const struct tombstones *tombstones, int64_t offset, struct span id,
                        int64_t stored_unix_ms)
{
    size_t index = tombstones_find_index(tombstones, offset);
    if (index == tombstones->count || tombstones->items[index].offset != offset)
        return false;
    uint64_t identity = tombstones->items[index].identity;
    return identity == tombstone_get_identity(id, stored_unix_ms) ||
           identity == tombstone_get_identity(id, 0);
}

void tombstones_remove(struct tombstones *tombstones, int64_t start_offset, int64_t end_offset)
{
    size_t start = tombstones_find_index(tombstones, start_offset);
    size_t end = tombstones_find_index(tombstones, end_offset);
    if (start >= end)
        return;
    memmove(&tombstones->items[start], &tombstones->items[end],
            (tombstones->count - end) * sizeof *tombstones->items);
    tombstones->count -= end - start;
    if (!tombstones->count)
        tombstones_clear(tombstones);
}

void tombstones_clear(struct tombstones *tombstones)
{
    free(tombstones->items);
    *tombstones = (struct tombstones){};
}
