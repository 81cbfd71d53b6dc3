#include "cli/poison/marks.h"

#include "base/hash.h"

uint64_t marks_make(int64_t origin_offset, struct span id)
{
    return XXH3_64bits_withSeed(id.data, id.size, (uint64_t)origin_offset);
}

void marks_add(struct marks *marks, uint64_t mark)
{
    ARRAY_PUSH(marks->marks, marks->count) = mark;
    marks->sorted = false;
}

void marks_on_record(void *ctx, struct book *book, struct entry *entry, const State__Page *page,
                     const State__Record *record)
{
    if (record->kind == STATE__RECORD__KIND__OPEN)
        marks_add(ctx, marks_make(entry->offset, entry_id(entry)));
}

static int compare_marks(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

bool marks_have(struct marks *marks, uint64_t mark)
{
    if (!marks->count)
        return false;
    if (!marks->sorted)
        qsort(marks->marks, marks->count, sizeof mark, compare_marks);
    marks->sorted = true;
    return bsearch(&mark, marks->marks, marks->count, sizeof mark, compare_marks) != NULL;
}
