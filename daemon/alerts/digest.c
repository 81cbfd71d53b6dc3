#include "alerts/digest.h"

static void remove_at(struct digest *digest, size_t index)
{
    digest->kept[digest->items[index]->kind]--;
    item_release(digest->items[index]);
    digest->item_count--;
    for (size_t i = index; i < digest->item_count; i++)
        digest->items[i] = digest->items[i + 1];
}

/* Removes the item that this state replaces: the same one of the same queue, else the oldest if there is no
 * room. */
static void make_room_for_state(struct digest *digest, const struct item *item)
{
    size_t oldest = SIZE_MAX;
    for (size_t i = digest->item_count; i-- > 0;) {
        const struct item *other = digest->items[i];
        if (other->kind != item->kind)
            continue;
        if (strcmp(other->queue, item->queue) == 0 && strcmp(other->subscription, item->subscription) == 0) {
            remove_at(digest, i);
            return;
        }
        oldest = i;
    }
    if (oldest != SIZE_MAX && digest->kept[item->kind] == DIGEST_ITEMS_PER_KIND)
        remove_at(digest, oldest);
}

bool digest_wants(const struct digest *digest, int kind)
{
    return item_kinds[kind].subject == ITEM_OF_STATE || digest->kept[kind] < DIGEST_ITEMS_PER_KIND;
}

static void keep(struct digest *digest, struct item *item)
{
    if (!item || !digest_wants(digest, item->kind))
        return;
    if (item_kinds[item->kind].subject == ITEM_OF_STATE)
        make_room_for_state(digest, item);
    digest->kept[item->kind]++;
    digest->items[digest->item_count++] = item_share(item);
}

void digest_add(struct digest *digest, int kind, struct item *item)
{
    digest->counts[kind]++;
    keep(digest, item);
}

void digest_merge(struct digest *digest, struct digest *later)
{
    if (later->counts[ITEM_REMINDER])
        digest_forget(digest, ITEM_REMINDER);
    for (size_t i = 0; i < later->item_count; i++)
        keep(digest, later->items[i]);
    for (int kind = 0; kind < ITEM_KINDS; kind++)
        digest->counts[kind] += later->counts[kind];
    digest_clear(later);
}

void digest_forget(struct digest *digest, int kind)
{
    for (size_t i = digest->item_count; i-- > 0;) {
        if (digest->items[i]->kind == kind)
            remove_at(digest, i);
    }
    digest->counts[kind] = 0;
}

void digest_clear(struct digest *digest)
{
    for (size_t i = 0; i < digest->item_count; i++)
        item_release(digest->items[i]);
    *digest = (struct digest){0};
}

uint64_t digest_total(const struct digest *digest)
{
    uint64_t total = 0;
    for (int kind = 0; kind < ITEM_KINDS; kind++)
        total += digest->counts[kind];
    return total;
}
