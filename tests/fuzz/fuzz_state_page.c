/* Pages of the state topic, each after a length byte, read into one ledger. */
#include "core/ledger.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct ledger ledger = {0};
    for (size_t at = 0; at < size && at + 1 + data[at] <= size; at += 1 + (size_t)data[at]) {
        struct error err;
        bool newer = false;
        State__Page *page =
            page_decode(&(struct message){.body = {(const char *)data + at + 1, data[at]}}, &newer, &err);
        if (page)
            ledger_apply(&ledger, page, (int64_t)at);
        page_free(page);
    }
    for (struct entry *entry; (entry = ledger_from(&ledger, INT64_MIN));) {
        if (entry->reason >= REASON_COUNT || entry->verdict >= VERDICT_COUNT ||
            ledger_find(&ledger, entry->offset, entry_id(entry)) != entry)
            abort();
        ledger_remove(&ledger, entry);
    }
    if (ledger.bytes)
        abort();
    ledger_clear(&ledger);
    return 0;
}
