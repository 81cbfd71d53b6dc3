#include "base/word_list.h"

#include "base/memory.h"

#include <stdlib.h>

void word_list_add(struct word_list *list, struct span word)
{
    ARRAY_PUSH(list->words, list->count) = span_dup(word);
}

void word_list_clear(struct word_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->words[i]);
    free(list->words);
    *list = (struct word_list){0};
}

int word_list_index(const struct word_list *list, struct span word)
{
    for (size_t i = 0; i < list->count; i++)
        if (span_equal(span_of(list->words[i]), word))
            return (int)i;
    return -1;
}

bool word_list_equal(const struct word_list *a, const struct word_list *b)
{
    bool equal = a->count == b->count;
    for (size_t i = 0; equal && i < a->count; i++)
        equal = strcmp(a->words[i], b->words[i]) == 0;
    return equal;
}

char *word_list_join(const struct word_list *list, const char *separator)
{
    size_t bytes = 1;
    for (size_t i = 0; i < list->count; i++)
        bytes += strlen(separator) + strlen(list->words[i]);
    char *text = xcalloc(1, bytes);
    char *end = text;
    for (size_t i = 0; i < list->count; i++)
        end = stpcpy(stpcpy(end, i ? separator : ""), list->words[i]);
    return text;
}
