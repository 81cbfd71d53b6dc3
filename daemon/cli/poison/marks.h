/* Which messages have a record, kept as one hash each. */
#ifndef MQS_CLI_POISON_MARKS_H
#define MQS_CLI_POISON_MARKS_H

#include "cli/poison/survey.h"

/* Tells a message from every other, as its offset and id do. */
uint64_t marks_make(int64_t origin_offset, struct span id);

/* A set of such marks. All zeroes is an empty one. */
struct marks {
    uint64_t *marks;
    size_t count;
    bool sorted;
};

void marks_add(struct marks *marks, uint64_t mark);

/* A hook for a survey whose ctx is a struct marks: gathers every message that has a record. */
void marks_on_record(void *ctx, struct book *book, struct entry *entry, const State__Page *page,
                     const State__Record *record);
bool marks_have(struct marks *marks, uint64_t mark);

#endif
