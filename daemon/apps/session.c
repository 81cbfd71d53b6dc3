#include "apps/session.h"

#include "apps/wire.h"

static bool subscribe(struct session *session, const Mqsidecar__V1__Subscribe *frame, struct error *err)
{
    if (session->app)
        return error_set(err, "a second Subscribe: a connection serves one subscription");
    struct app_hello hello = {frame->subscription, frame->app_name,          session->pid,
                              frame->concurrency,  frame->answers_cancelled, frame->reports_running};
    struct app_terms terms;
    session->app = app_subscribe(session->engine, &hello, session->link, session->ctx, &terms, err);
    session->retryable = terms.retryable;
    if (session->app)
        session->subscribed(session->ctx, &terms);
    return session->app != NULL;
}

/* A cause from a later revision is taken as a failure, which loses nothing. */
static struct answer retry_answer(const Mqsidecar__V1__Retry *retry)
{
    enum answer_kind kind = retry->cause == MQSIDECAR__V1__RETRY__CAUSE__NOT_STARTED   ? ANSWER_NOT_STARTED
                            : retry->cause == MQSIDECAR__V1__RETRY__CAUSE__UNAVAILABLE ? ANSWER_UNAVAILABLE
                                                                                       : ANSWER_FAILED;
    return (struct answer){retry->token, kind, span_of(retry->reason), retry->delay_ms, retry->position};
}

static bool report_running(struct app *app, const Mqsidecar__V1__Running *frame, struct error *err)
{
    struct running_message message = {.token = frame->token,
                                      .place = {frame->topic, frame->queue},
                                      .offset = frame->offset,
                                      .id = span_of(frame->id),
                                      .key = {(const char *)frame->key.data, frame->key.len}};
    return app_report_running(app, &message, err);
}

static bool apply(struct session *session, const Mqsidecar__V1__AppFrame *frame, struct error *err)
{
    struct app *app = session->app;
    if (frame->kind_case == MQSIDECAR__V1__APP_FRAME__KIND_SUBSCRIBE)
        return subscribe(session, frame->subscribe, err);
    if (frame->kind_case == MQSIDECAR__V1__APP_FRAME__KIND__NOT_SET)
        return error_set(err, "an empty or unknown frame: this sidecar speaks revision %d of the protocol",
                         WIRE_REVISION);
    if (!app)
        return error_set(err, "the first frame must be Subscribe");
    switch (frame->kind_case) {
    case MQSIDECAR__V1__APP_FRAME__KIND_ACK:
        app_answer(app, &(struct answer){.token = frame->ack->token, .kind = ANSWER_ACK});
        break;
    case MQSIDECAR__V1__APP_FRAME__KIND_RETRY: {
        struct answer answer = retry_answer(frame->retry);
        app_answer(app, &answer);
        break;
    }
    case MQSIDECAR__V1__APP_FRAME__KIND_REJECT:
        app_answer(app, &(struct answer){frame->reject->token, ANSWER_REJECT, span_of(frame->reject->reason),
                                         0, frame->reject->position});
        break;
    case MQSIDECAR__V1__APP_FRAME__KIND_EXTEND:
        app_extend(app, frame->extend->token);
        break;
    case MQSIDECAR__V1__APP_FRAME__KIND_CAPACITY:
        app_set_capacity(app, frame->capacity->concurrency);
        break;
    case MQSIDECAR__V1__APP_FRAME__KIND_RUNNING:
        return report_running(app, frame->running, err);
    default:
        app_drain(app);
    }
    return true;
}

static bool handle(struct session *session, struct span bytes, struct error *err)
{
    struct answer ack = {.kind = ANSWER_ACK};
    if (session->app && wire_read_ack(bytes, &ack.token)) {
        app_answer(session->app, &ack);
        return true;
    }
    Mqsidecar__V1__AppFrame *frame =
        mqsidecar__v1__app_frame__unpack(NULL, bytes.size, (const uint8_t *)bytes.data);
    if (!frame)
        return error_set(err, "a malformed frame: its %zu bytes are not an AppFrame", bytes.size);
    bool ok = apply(session, frame, err);
    mqsidecar__v1__app_frame__free_unpacked(frame, NULL);
    return ok;
}

bool session_feed(struct session *session, struct span *input, struct error *err)
{
    while (input->size >= WIRE_LENGTH_BYTES) {
        size_t length = wire_length(input->data);
        if (length > WIRE_MAX_APP_FRAME)
            return error_set(
                err, "a frame of %zu bytes is too large: the limit is %d, after a 4-byte big-endian length",
                length, WIRE_MAX_APP_FRAME);
        size_t whole = WIRE_LENGTH_BYTES + length;
        if (input->size < whole)
            break;
        if (!handle(session, (struct span){input->data + WIRE_LENGTH_BYTES, length}, err))
            return false;
        *input = (struct span){input->data + whole, input->size - whole};
    }
    return true;
}
