#include "broker/rocketmq/tail.h"

#include <sys/param.h>

struct rmq_mark rmq_first_record(const struct rmq_pulled *pulled, int64_t offset, struct rmq_decoder *decoder)
{
    struct rmq_mark mark = {offset, 0};
    struct rmq_records records = {.decoder = decoder, .rest = pulled->records};
    while (!mark.store_unix_ms && rmq_records_next(&records)) {
        if (records.message.offset >= offset)
            mark = (struct rmq_mark){records.message.offset, records.store_unix_ms};
    }
    rmq_records_end(&records);
    return mark;
}

static void conclude(struct rmq_audit *audit, int64_t resume)
{
    audit->stage = RMQ_AUDIT_DONE;
    audit->resume = MIN(resume, audit->position);
}

static void rescan_from(struct rmq_audit *audit, int64_t offset)
{
    audit->stage = RMQ_AUDIT_RESCAN;
    audit->next = offset;
    if (offset >= audit->position)
        conclude(audit, offset);
}

static void search_between(struct rmq_audit *audit, int64_t low, int64_t high)
{
    audit->stage = RMQ_AUDIT_SEARCH;
    audit->low = low;
    audit->high = high;
    audit->next = low + (high - low) / 2;
    if (low >= high)
        conclude(audit, high);
}

struct rmq_audit rmq_audit_begin(struct rmq_mark mark, int64_t position)
{
    struct rmq_audit audit = {RMQ_AUDIT_COMPARE, mark, position, mark.offset};
    if (!mark.store_unix_ms)
        rescan_from(&audit, mark.offset + 1);
    return audit;
}

/* A marked record that has expired, or been compacted away, proves nothing. */
static void compare(struct rmq_audit *audit, struct rmq_mark found, int64_t end_offset)
{
    struct rmq_mark mark = audit->mark;
    bool replaced =
        found.offset == mark.offset && found.store_unix_ms && found.store_unix_ms != mark.store_unix_ms;
    audit->mark_lost = replaced || end_offset <= mark.offset;
    if (audit->mark_lost)
        search_between(audit, 0, MIN(mark.offset, end_offset));
    else
        rescan_from(audit, mark.offset + 1);
}

static void rescan(struct rmq_audit *audit, struct rmq_mark found, const struct rmq_pulled *pulled)
{
    if (found.store_unix_ms)
        conclude(audit, found.offset);
    else if (pulled->next_offset > audit->next)
        rescan_from(audit, pulled->next_offset);
    else
        conclude(audit, MIN(audit->next, pulled->end_offset));
}

/* A record that cannot be read counts as new, which can only repeat messages. */
static void search(struct rmq_audit *audit, struct rmq_mark found, const struct rmq_pulled *pulled)
{
    if (pulled->outcome == RMQ_EXPIRED)
        search_between(audit, pulled->next_offset, audit->high);
    else if (found.store_unix_ms && found.store_unix_ms <= audit->mark.store_unix_ms)
        search_between(audit, found.offset + 1, audit->high);
    else
        search_between(audit, audit->low, audit->next);
}

void rmq_audit_step(struct rmq_audit *audit, const struct rmq_pulled *pulled, struct rmq_decoder *decoder)
{
    struct rmq_mark found = rmq_first_record(pulled, audit->next, decoder);
    if (audit->stage == RMQ_AUDIT_COMPARE)
        compare(audit, found, pulled->end_offset);
    else if (audit->stage == RMQ_AUDIT_RESCAN)
        rescan(audit, found, pulled);
    else
        search(audit, found, pulled);
}
