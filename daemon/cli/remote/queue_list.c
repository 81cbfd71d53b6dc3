#include "cli/remote/queue_list.h"

#include "base/memory.h"

#include <stdlib.h>

static const struct queue_info *find_by_name(const struct queue_list *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->queues[i].name, name) == 0)
            return &list->queues[i];
    return NULL;
}

bool queue_list_has(const struct queue_list *list, const char *name)
{
    return find_by_name(list, name) != NULL;
}

const struct queue_info *queue_list_find(const struct queue_list *list, const char *name, struct error *err)
{
    const struct queue_info *found = find_by_name(list, name);
    int64_t index;
    if (!found && span_to_int(span_of(name), &index) && index >= 0 && (size_t)index < list->count)
        found = &list->queues[index];
    if (!found)
        error_set(err, "there is no queue %s; they run from %s to %s", name, list->queues[0].name,
                  list->queues[list->count - 1].name);
    return found;
}

bool queue_list_narrow(struct queue_list *list, const char *name, struct error *err)
{
    if (!name)
        return true;
    const struct queue_info *found = queue_list_find(list, name, err);
    if (!found)
        return false;
    struct queue_info kept = {xstrdup(found->name), found->writable};
    queue_list_clear(list);
    ARRAY_PUSH(list->queues, list->count) = kept;
    return true;
}

void queue_list_clear(struct queue_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free((char *)list->queues[i].name);
    free(list->queues);
    *list = (struct queue_list){0};
}
