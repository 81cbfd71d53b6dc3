/* The messages of one queue that were dropped or have expired, so that no rewind delivers them again. */
#ifndef MQS_CORE_TOMBSTONES_H
#define MQS_CORE_TOMBSTONES_H

#include "base/span.h"

struct tombstone {
    int64_t offset;
    uint64_t identity; /* from tombstone_get_identity(), since a broker can use an offset twice */
};

/* All zeroes is an empty set. */
struct tombstones {
    struct tombstone *items; /* by offset, one for each */
    size_t count;
    /* Of the oldest page that a reader needs to learn them all; valid while count > 0. */
    int64_t page_offset, page_unix_ms;
    uint32_t serial; /* the ledger's, at that page */
};

/* stored_unix_ms is 0 for an entry whose store time is not known. */
uint64_t tombstone_get_identity(struct span id, int64_t stored_unix_ms);

/* Replaces any tombstone at the same offset. */
void tombstones_add(struct tombstones *tombstones, struct tombstone tombstone);

/* Returns the index of the first tombstone at or after `offset`, which may be `count`. */
size_t tombstones_find_index(const struct tombstones *tombstones, int64_t offset);

bool tombstones_contain(const struct tombstones *tombstones, int64_t offset, struct span id,
                        int64_t stored_unix_ms);

/* Removes those from start_offset up to, but not including, end_offset. */
void tombstones_remove(struct tombstones *tombstones, int64_t start_offset, int64_t end_offset);

void tombstones_clear(struct tombstones *tombstones);

#endif
