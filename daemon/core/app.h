/* The core's side of one app's connection: sidecar.proto, without the bytes. */
#ifndef MQS_CORE_APP_H
#define MQS_CORE_APP_H

#include "core/engine.h"
#include "core/payload.h"

enum { APP_MAX_SLOTS = 4096 };

struct app;

/* One Delivery. */
struct handover {
    uint64_t token;
    uint32_t attempt;
    int64_t deadline_unix_ms;
    bool replay;
    int64_t lease_epoch;
    struct place place;
    struct payload *const *payloads; /* borrowed; payload_retain() keeps one for longer */
    size_t count;
};

/* How the core reaches the app. None of these may call back into the core.
 * A mark stands for all that has been sent to the app so far. Marks rise, and are never 0. */
struct app_link {
    uint64_t (*deliver)(void *ctx, const struct handover *handover);
    uint64_t (*cancel)(void *ctx, uint64_t token, const char *reason);
    void (*drained)(void *ctx);
    /* Send an Error and close. The core has forgotten the app, so its handle is dead. */
    void (*close)(void *ctx, const char *message, bool retryable);
    /* The highest mark that the app has surely read up to. Also asked during app_gone(). */
    uint64_t (*read_mark)(void *ctx);
};

struct app_hello {
    const char *subscription;
    const char *name;
    int64_t pid;
    uint32_t concurrency;
    bool answers_cancelled;
    bool reports_running;
};

struct app_terms {
    uint32_t ack_deadline_ms;
    uint32_t max_extension_ms;
    bool retryable; /* if it was refused */
};

/* NULL if it is refused. Nothing is delivered before this returns. */
struct app *app_subscribe(struct engine *engine, const struct app_hello *hello, const struct app_link *link,
                          void *ctx, struct app_terms *terms, struct error *err);

enum answer_kind { ANSWER_ACK, ANSWER_FAILED, ANSWER_NOT_STARTED, ANSWER_UNAVAILABLE, ANSWER_REJECT };

struct answer {
    uint64_t token;
    enum answer_kind kind;
    struct span reason;
    uint32_t delay_ms;
    uint32_t position;
};

/* One Running frame. */
struct running_message {
    uint64_t token;
    struct place place;
    int64_t offset;
    struct span id, key;
};

/* Adopts a message that a handler from an earlier connection still has. Returns false and fills err if the
 * app did not set reports_running, has already set its capacity, or reports more than the limits allow. */
bool app_report_running(struct app *app, const struct running_message *message, struct error *err);

/* None of these closes the app before it returns. */
void app_answer(struct app *app, const struct answer *answer);
void app_extend(struct app *app, uint64_t token);
void app_set_capacity(struct app *app, uint32_t concurrency);
void app_drain(struct app *app);

/* While its output is backed up, the app is given nothing new. May be called from inside `deliver`. */
void app_set_congested(struct app *app, bool congested);

/* The connection has ended, for whatever cause. Frees the handle. */
void app_gone(struct app *app, const char *why);

#endif
