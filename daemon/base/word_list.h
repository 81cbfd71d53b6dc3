/* A list of strings that it owns. All zeroes is an empty one. */
#ifndef MQS_BASE_WORD_LIST_H
#define MQS_BASE_WORD_LIST_H

#include "base/span.h"

struct word_list {
    char **words;
    size_t count;
};

/* Appends a copy. */
void word_list_add(struct word_list *list, struct span word);
void word_list_clear(struct word_list *list);

/* Where the word stands in the list, or -1. */
int word_list_index(const struct word_list *list, struct span word);
/* Whether the two have the same words in the same order. */
bool word_list_equal(const struct word_list *a, const struct word_list *b);

/* For free(). */
char *word_list_join(const struct word_list *list, const char *separator);

#endif
