#include "broker/rocketmq/pull.h"

#include <sys/param.h>

enum { FLAG_HOLD = 0x2, FLAG_OWN_FILTER = 0x4 };

void rmq_pull_encode(const struct rmq_pull *pull, struct rmq_frame *request)
{
    request->code = RMQ_PULL;
    rmq_queue_address(pull->queue, request);
    rmq_frame_add(request, "consumerGroup", pull->group);
    rmq_frame_add_int(request, "queueOffset", pull->offset);
    rmq_frame_add_int(request, "maxMsgNums", pull->max_count);
    rmq_frame_add_int(request, "sysFlag", FLAG_OWN_FILTER | (pull->hold_ms ? FLAG_HOLD : 0));
    rmq_frame_add_int(request, "suspendTimeoutMillis", pull->hold_ms);
    rmq_frame_add(request, "commitOffset", "0");
    rmq_frame_add(request, "subVersion", "0");
    rmq_frame_add(request, "subscription", pull->filter ? pull->filter->expression : "*");
    rmq_frame_add(request, "expressionType", pull->filter ? pull->filter->type : "TAG");
}

bool rmq_pull_decode(const struct rmq_frame *reply, int64_t offset, struct rmq_pulled *pulled)
{
    *pulled = (struct rmq_pulled){RMQ_PULLED};
    if (reply->code != RMQ_SUCCESS && !rmq_is_empty_pull(reply->code))
        return false;
    if (!rmq_frame_int(reply, "nextBeginOffset", &pulled->next_offset) ||
        !rmq_frame_int(reply, "maxOffset", &pulled->end_offset) || pulled->next_offset < 0 ||
        pulled->next_offset > INT64_MAX / 2 || pulled->end_offset < 0)
        return false;
    if (reply->code == RMQ_SUCCESS) {
        pulled->records = reply->body;
        return reply->body.size > 0;
    }
    /* These two step over a file that is being deleted, under the codes of an ordinary empty reply. */
    if (pulled->next_offset > offset && (span_equal(reply->remark, SPAN("MESSAGE_WAS_REMOVING")) ||
                                         span_equal(reply->remark, SPAN("OFFSET_FOUND_NULL"))))
        pulled->outcome = RMQ_EXPIRED;
    if (reply->code != RMQ_OFFSET_MOVED)
        return true;
    if (span_equal(reply->remark, SPAN("OFFSET_RESET"))) {
        pulled->outcome = RMQ_RESET;
        return true;
    }
    /* A slave that stands in for its master says that the offset is wrong, but leaves it as it is. */
    int64_t first_offset = 0;
    if (pulled->next_offset == offset && rmq_frame_int(reply, "minOffset", &first_offset))
        pulled->next_offset = MAX(MIN(offset, pulled->end_offset), MIN(first_offset, INT64_MAX / 2));
    pulled->outcome = pulled->next_offset > offset ? RMQ_EXPIRED : RMQ_PAST_END;
    return true;
}
