/* Matching a word that a person typed with one that we know. */
#ifndef MQS_BASE_SPELLING_H
#define MQS_BASE_SPELLING_H

#include <stdbool.h>

/* Whether two words are the same but for letter case, and `-` in place of `_`. */
bool spelling_same(const char *a, const char *b);

/* The one of `words`, which ends in NULL, that `text` was probably meant to be; NULL if none is close. */
const char *spelling_likely(const char *text, const char *const *words);

#endif
