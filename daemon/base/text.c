#include "base/text.h"

#include "base/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistr.h>

bool text_is_utf8(struct span bytes)
{
    uint64_t all = 0;
    size_t i = 0;
    for (uint64_t word; i + sizeof word <= bytes.size; i += sizeof word) {
        memcpy(&word, bytes.data + i, sizeof word);
        all |= word;
    }
    for (; i < bytes.size; i++)
        all |= (unsigned char)bytes.data[i];
    return !(all & UINT64_C(0x8080808080808080)) || !u8_check((const uint8_t *)bytes.data, bytes.size);
}

void text_repair(char *bytes, size_t size)
{
    const uint8_t *end = (const uint8_t *)bytes + size;
    for (uint8_t *bad = (uint8_t *)bytes; (bad = (uint8_t *)u8_check(bad, (size_t)(end - bad)));)
        *bad = '?';
}

struct span text_cut(struct span text, size_t max_bytes)
{
    if (text.size <= max_bytes)
        return text;
    while (max_bytes && ((unsigned char)text.data[max_bytes] & 0xC0) == 0x80)
        max_bytes--;
    return (struct span){text.data, max_bytes};
}

/* Controls, the characters that break a line or turn its direction, and the unseen byte order mark. */
static bool is_unsafe(ucs4_t c)
{
    return c < 0x20 || (c >= 0x7F && c < 0xA0) || (c >= 0x2028 && c <= 0x202E) ||
           (c >= 0x2066 && c <= 0x2069) || c == 0xFEFF;
}

static char *put_escape(char *out, unsigned char byte)
{
    if (byte == '\n' || byte == '\r' || byte == '\t')
        return stpcpy(out, byte == '\n' ? "\\n" : byte == '\r' ? "\\r" : "\\t");
    return out + sprintf(out, "\\x%02x", byte);
}

char *text_printable(struct span bytes, size_t max_bytes)
{
    struct span kept = text_cut(bytes, max_bytes);
    char *text = xmalloc(kept.size * 4 + sizeof "...");
    char *out = text;
    for (size_t i = 0; i < kept.size;) {
        ucs4_t c = 0;
        int length = u8_mbtoucr(&c, (const uint8_t *)kept.data + i, kept.size - i);
        if (length < 0 || is_unsafe(c)) {
            out = put_escape(out, (unsigned char)kept.data[i++]);
        } else {
            span_put(&out, (struct span){kept.data + i, (size_t)length});
            i += (size_t)length;
        }
    }
    stpcpy(out, kept.size < bytes.size ? "..." : "");
    return text;
}

const char *text_duration(char out[TEXT_DURATION_BYTES], int64_t ms)
{
    static const struct {
        int64_t ms;
        char name;
    } units[] = {{86400000, 'd'}, {3600000, 'h'}, {60000, 'm'}, {1000, 's'}};
    for (size_t i = 0; i + 1 < ARRAY_COUNT(units); i++) {
        if (ms < units[i].ms)
            continue;
        int rest = (int)(ms % units[i].ms / units[i + 1].ms);
        (void)snprintf(out, TEXT_DURATION_BYTES, rest ? "%" PRId64 "%c%d%c" : "%" PRId64 "%c",
                       ms / units[i].ms, units[i].name, rest, units[i + 1].name);
        return out;
    }
    if (ms < 1000)
        (void)snprintf(out, TEXT_DURATION_BYTES, "%" PRId64 "ms", ms);
    else
        (void)snprintf(out, TEXT_DURATION_BYTES, "%.3gs", (double)ms / 1000);
    return out;
}

const char *text_time(char out[TEXT_TIME_BYTES], int64_t unix_ms)
{
    time_t seconds = (time_t)(unix_ms / 1000);
    struct tm parts = {0};
    gmtime_r(&seconds, &parts);
    size_t length = strftime(out, TEXT_TIME_BYTES, "%Y-%m-%dT%H:%M:%S", &parts);
    (void)snprintf(out + length, TEXT_TIME_BYTES - length, ".%03dZ", (int)(unix_ms % 1000));
    return out;
}
