/* What `doctor` makes of the facts that it has gathered. No I/O. */
#ifndef MQS_CLI_DOCTOR_DIAGNOSIS_H
#define MQS_CLI_DOCTOR_DIAGNOSIS_H

#include "cli/remote/remote.h"
#include "core/filter_stats.h"

#define RUN_INIT "run 'mq-sidecar init'"

enum grade { GRADE_OK, GRADE_WARNING, GRADE_PROBLEM };

struct remark {
    enum grade grade;
    const char *check;
    char *text;
    char *fix; /* NULL only with GRADE_OK */
};

/* Set `config`, and leave the rest zero. */
struct diagnosis {
    const struct subscription_config *config;
    struct remark *remarks;
    size_t count;
};

void diagnosis_clear(struct diagnosis *diagnosis);

/* A request that failed. `missing_fix` is for BROKER_MISSING. */
void diagnose_failure(struct diagnosis *diagnosis, const char *check, enum broker_status status,
                      const char *error, const char *missing_fix);

void diagnose_source(struct diagnosis *diagnosis, const struct queue_list *source);
/* The poison or the state topic. */
void diagnose_side_topic(struct diagnosis *diagnosis, const char *topic, const struct queue_list *queues,
                         const struct queue_list *source);
void diagnose_members(struct diagnosis *diagnosis, const struct member_list *members, size_t queue_count);

/* One offset for each source queue in each array. */
struct extents {
    const struct queue_list *queues;
    int64_t *first, *end;
    int64_t *commit; /* -1 where the group has none */
    int64_t *window; /* where the messages of the last RATE_WINDOW_MS begin */
};

enum { RATE_WINDOW_MS = 60000 };

void diagnose_offsets(struct diagnosis *diagnosis, const struct extents *extents);
/* How many handlers the present rate needs, if one call takes handler_ms. */
void diagnose_rate(struct diagnosis *diagnosis, const struct extents *extents, int64_t handler_ms);

/* Recent messages, boiled down. All zeroes is an empty one. */
struct sample {
    size_t messages;
    size_t wanted; /* by the subscription's tags; the rest is about these alone */
    size_t keyed, undecodable;
    size_t multi_row_count;       /* with order_key.has_other_rows */
    char *keyless_cause;          /* of the first message with no key, or NULL */
    struct tag_set filtered_tags; /* of the messages that `tags` does not pass */
    struct key_tally *keys;
};

void sample_add(struct sample *sample, const struct subscription_config *config, size_t queue,
                const struct message *message);
void sample_clear(struct sample *sample);
void diagnose_sample(struct diagnosis *diagnosis, const struct sample *sample);

/* For the files that make remarks. Takes `text`, which is from xprintf(). */
void diagnosis_add(struct diagnosis *diagnosis, enum grade grade, const char *check, char *text,
                   const char *fix);

#endif
