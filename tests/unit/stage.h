/* The real core on the memory broker and a pretend clock, with an app that the test plays. A test reads as a
 * timeline. */
#ifndef MQS_TESTS_STAGE_H
#define MQS_TESTS_STAGE_H

#include "broker/memory/cluster.h"
#include "core/app.h"

enum { STAGE_MAX_OPEN = 512 };

/* A delivery that the app has not answered. */
struct work {
    uint64_t token;
    char name[32]; /* the start of its first message's body */
    bool cancelled;
};

struct sidecar {
    struct broker *broker;
    struct engine *engine;
    struct app *app;
    struct work open[STAGE_MAX_OPEN];
    size_t open_count;
    char seen[1024]; /* the first names delivered, with a star for a replay */
    size_t acked;
    size_t peak_bytes;
    size_t notices[NOTICE_COUNT];
    bool cut_off;
    bool stopped;
};

struct stage {
    struct clock clock;
    struct config *config;
    struct memory_cluster *cluster;
    bool ignores_cancel;  /* apps subscribe without answers_cancelled */
    bool reports_running; /* apps subscribe with it, and then need app_set_capacity() */
};
extern struct stage stage;

/* The topic is "t", its poison topic "p" and the group "g". `settings` continues the [subscription] section.
 */
void stage_open(size_t queues, const char *settings);
void stage_close(void);

/* For config_free(). `settings` continues the [subscription] section, and must set group and poison_topic. */
struct config *parse_config(const char *settings);

/* The key is the name's first letter. The body is the name, padded to `bytes`. */
void send_sized(int queue, const char *name, size_t bytes);
/* Names apart by spaces, to queue 0. */
void send_names(const char *names);

int64_t committed(void);
int64_t poisoned(void);
void pass_ms(int64_t ms);

struct sidecar *sidecar_start(const char *name, uint32_t slots);
void sidecar_connect(struct sidecar *sidecar, uint32_t slots);
void sidecar_kill(struct sidecar *sidecar);
void sidecar_stop(struct sidecar *sidecar);

/* Answers the oldest open delivery of that name, which must exist. */
void answer(struct sidecar *sidecar, const char *name, enum answer_kind kind);

/* For this long, acks each delivery within 10 ms, except those whose name starts with one of `ignored`. */
void serve(struct sidecar *sidecar, int64_t ms, const char *ignored);

/* Why the first queue waits. */
const char *wait_name(struct sidecar *sidecar);

#endif
