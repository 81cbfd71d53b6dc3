#include "config/space.h"

#include "base/memory.h"

static const char *const spaces[] = {" ", "\t", "\u00A0", "\u3000", "\u200B", "\uFEFF"};

size_t space_at_start(struct span text)
{
    for (size_t i = 0; i < ARRAY_COUNT(spaces); i++) {
        if (span_starts(text, span_of(spaces[i])))
            return strlen(spaces[i]);
    }
    return 0;
}

size_t space_at_end(struct span text)
{
    for (size_t i = 0; i < ARRAY_COUNT(spaces); i++) {
        size_t size = strlen(spaces[i]);
        if (text.size >= size && memcmp(text.data + text.size - size, spaces[i], size) == 0)
            return size;
    }
    return 0;
}

bool space_within(struct span text)
{
    while (text.size && !space_at_start(text))
        text = (struct span){text.data + 1, text.size - 1};
    return text.size != 0;
}

struct span space_trim(struct span text)
{
    for (size_t size; (size = space_at_start(text));)
        text = (struct span){text.data + size, text.size - size};
    for (size_t size; (size = space_at_end(text));)
        text.size -= size;
    return text;
}
