#include "base/spelling.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

enum { MAX_WORD_BYTES = 48 };

static int fold(char c)
{
    return c == '-' ? '_' : tolower((unsigned char)c);
}

bool spelling_same(const char *a, const char *b)
{
    for (; *a && fold(*a) == fold(*b); a++)
        b++;
    return *a == *b;
}

/* How many letters must be added, removed, replaced or swapped with the next. */
static size_t edit_distance(const char *a, size_t a_size, const char *b, size_t b_size)
{
    size_t cost[MAX_WORD_BYTES + 1][MAX_WORD_BYTES + 1] = {{0}};
    for (size_t i = 0; i <= a_size; i++) {
        for (size_t j = 0; j <= b_size; j++) {
            size_t best = i + j;
            if (i && j) {
                best = cost[i - 1][j - 1] + (fold(a[i - 1]) != fold(b[j - 1]));
                best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            }
            if (i > 1 && j > 1 && fold(a[i - 1]) == fold(b[j - 2]) && fold(a[i - 2]) == fold(b[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_size][b_size];
}

const char *spelling_likely(const char *text, const char *const *words)
{
    size_t size = strlen(text);
    size_t allowed = size <= 4 ? 1 : size <= 9 ? 2 : 3;
    const char *likely = NULL;
    size_t best = SIZE_MAX;
    for (; size <= MAX_WORD_BYTES && *words; words++) {
        size_t word_size = strlen(*words);
        if (word_size > MAX_WORD_BYTES)
            continue;
        size_t distance = edit_distance(text, size, *words, word_size);
        bool part = MIN(size, word_size) >= 4 && (strcasestr(*words, text) || strcasestr(text, *words));
        if ((distance <= allowed || part) && distance < best) {
            best = distance;
            likely = *words;
        }
    }
    return likely;
}
