/* uthash, with this project's allocator and hash function. Include this, never uthash.h itself. */
#ifndef MQS_BASE_HASH_H
#define MQS_BASE_HASH_H

#include "base/memory.h"
#include "base/span.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

static inline uint64_t hash_span(struct span bytes)
{
    return XXH3_64bits(bytes.data, bytes.size);
}

#define uthash_malloc(bytes) xmalloc(bytes)
#define HASH_FUNCTION(key, size, hash) ((hash) = (unsigned)XXH3_64bits(key, size))
#include <uthash.h>

#endif
