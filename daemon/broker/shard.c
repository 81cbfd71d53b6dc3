#include "broker/shard.h"

#include <stdlib.h>
#include <unistr.h>

/* String.hashCode(), which runs over UTF-16 units. */
static int32_t java_hash(struct span text)
{
    uint32_t hash = 0;
    for (size_t i = 0; i < text.size;) {
        ucs4_t c = 0;
        i += (size_t)u8_mbtouc(&c, (const uint8_t *)text.data + i, text.size - i);
        uint16_t units[2];
        int count = u16_uctomb(units, c, 2);
        for (int unit = 0; unit < count; unit++)
            hash = hash * 31 + units[unit];
    }
    return (int32_t)hash;
}

size_t shard_by_java_hash(struct span key, size_t count)
{
    return (size_t)abs(java_hash(key) % (int32_t)count);
}
