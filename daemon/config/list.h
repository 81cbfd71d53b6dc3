/* Lists as people type them, with whichever separators. Each adds to `list`, which the caller clears in any
 * case. An error says what to write, and does not quote the text. */
#ifndef MQS_CONFIG_LIST_H
#define MQS_CONFIG_LIST_H

#include "base/error.h"
#include "base/word_list.h"

bool list_parse_addresses(struct word_list *list, const char *text, struct error *err);

/* URLs that a path can be added to. */
bool list_parse_urls(struct word_list *list, const char *text, struct error *err);

bool list_parse_tags(struct word_list *list, const char *text, struct error *err);

#endif
