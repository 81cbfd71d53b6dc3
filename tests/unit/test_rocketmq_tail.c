/* Audits against a model of a queue, in every way that it can have lost its tail. */
#include "broker/rocketmq/tail.h"
#include "unit/rocketmq_record.h"
#include "unit/unit.h"

enum { LONGEST = 12, SCAN = 3, RESTART_MS = 1000 };

/* Offsets from `first` to `kept` have their old messages, two to a millisecond; from there to `end`, new
 * ones. The filter passes the new ones, and the old ones up to the mark. */
struct model {
    int64_t first, kept, end, mark;
};

static struct rmq_pulled pull(struct model queue, int64_t offset, bool filtered, struct rmq_buffer *body)
{
    struct rmq_pulled pulled = {RMQ_PULLED, offset, queue.end};
    if (offset < queue.first)
        return (struct rmq_pulled){RMQ_EXPIRED, queue.first, queue.end};
    if (offset > queue.end)
        return (struct rmq_pulled){RMQ_PAST_END, 0, queue.end};
    while (!body->size && pulled.next_offset < queue.end && pulled.next_offset < offset + SCAN) {
        int64_t at = pulled.next_offset++;
        if (!filtered || at <= queue.mark || at >= queue.kept)
            stored_record_put(body, (struct stored_record){
                                        at, SPAN("body"), .later_ms = at < queue.kept ? at / 2 : RESTART_MS});
    }
    pulled.records = rmq_buffer_span(body);
    return pulled;
}

static int64_t resume_at(struct model queue, int64_t position)
{
    struct rmq_decoder decoder = {0};
    struct rmq_audit audit = rmq_audit_begin((struct rmq_mark){queue.mark, 5000 + queue.mark / 2}, position);
    for (int pulls = 0; audit.stage != RMQ_AUDIT_DONE; pulls++) {
        ck_assert_int_lt(pulls, LONGEST);
        struct rmq_buffer body = {0};
        struct rmq_pulled pulled = pull(queue, audit.next, audit.stage == RMQ_AUDIT_RESCAN, &body);
        rmq_audit_step(&audit, &pulled, &decoder);
        rmq_buffer_clear(&body);
    }
    rmq_decoder_clear(&decoder);
    return audit.resume;
}

START_TEST(reading_resumes_exactly_at_the_first_reused_offset)
{
    const int64_t position = 9;
    for (int64_t mark = 0; mark < position; mark++)
        for (int64_t kept = 0; kept <= position; kept++)
            for (int64_t end = kept; end <= LONGEST; end++)
                for (int64_t first = 0; first <= kept; first++)
                    ck_assert_msg(resume_at((struct model){first, kept, end, mark}, position) == kept,
                                  "first %ld, kept %ld, end %ld, mark %ld", (long)first, (long)kept,
                                  (long)end, (long)mark);
}
END_TEST

START_TEST(a_mark_that_has_expired_is_no_loss)
{
    ck_assert_int_eq(resume_at((struct model){.first = 11, .kept = 12, .end = 12, .mark = 5}, 9), 9);
}
END_TEST

static struct rmq_pulled moved_nowhere(int64_t offset)
{
    struct rmq_frame reply = {.code = RMQ_OFFSET_MOVED};
    rmq_frame_add_int(&reply, "nextBeginOffset", offset);
    rmq_frame_add(&reply, "minOffset", "10");
    rmq_frame_add(&reply, "maxOffset", "20");
    struct rmq_pulled pulled;
    ck_assert(rmq_pull_decode(&reply, offset, &pulled));
    return pulled;
}

START_TEST(a_slave_that_does_not_correct_an_offset_still_moves_the_reader)
{
    ck_assert(moved_nowhere(5).outcome == RMQ_EXPIRED && moved_nowhere(5).next_offset == 10);
    ck_assert(moved_nowhere(25).outcome == RMQ_PAST_END && moved_nowhere(25).next_offset == 20);
}
END_TEST

UNIT_MAIN("rocketmq_tail", reading_resumes_exactly_at_the_first_reused_offset,
          a_mark_that_has_expired_is_no_loss, a_slave_that_does_not_correct_an_offset_still_moves_the_reader)
