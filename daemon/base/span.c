#include "base/span.h"

#include "base/memory.h"

#include <errno.h>
#include <stdlib.h>

char *span_dup(struct span text)
{
    char *copy = xmalloc(text.size + 1);
    char *end = copy;
    span_put(&end, text);
    *end = '\0';
    return copy;
}

bool span_to_int(struct span text, int64_t *value)
{
    char digits[24] = "";
    if (text.size == 0 || text.size >= sizeof digits)
        return false;
    memcpy(digits, text.data, text.size);
    char *end = NULL;
    errno = 0;
    long long parsed = strtoll(digits, &end, 10);
    if (errno || end != digits + text.size)
        return false;
    *value = parsed;
    return true;
}
