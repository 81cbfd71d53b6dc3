/* A config seen as a row of sections, so that code can walk every setting through the table. */
#ifndef MQS_CONFIG_PARTS_H
#define MQS_CONFIG_PARTS_H

#include "config/settings.h"

struct part {
    enum section_kind kind;
    const char *name; /* NULL unless the kind has names */
    void *fields;     /* the section's struct; NULL past the last part */
};

/* The sidecar, the broker, Apollo (set or not), each subscription, then each alert. */
struct part parts_at(const struct config *config, size_t index);

/* Adds the full key of each setting that has all of `flags` and differs between the two. A section that only
 * one of them has is added as a whole, if `flags` is 0. */
void parts_compare(const struct config *a, const struct config *b, unsigned flags, struct word_list *changed);

#endif
