/* A group seen from outside: its members and its offsets. */
#ifndef MQS_BROKER_KAFKA_GROUPS_H
#define MQS_BROKER_KAFKA_GROUPS_H

#include "broker/kafka/kafka.h"

/* What the coordinator knows of a member, beyond what `member_info` holds. */
struct kafka_peer {
    const char *member_id;
    const char *instance_id; /* or NULL */
};

/* The reply to kafka_describe_group() is the start of one of these. */
struct kafka_group_reply {
    struct broker_reply reply; /* members, by client id, and count */
    const struct kafka_peer *peers;
};

/* The static id of a member that has no `instance_id`, for free(). It holds a hash of the subscription. So a
 * restart with another does not inherit partitions, and other sidecars can see the difference: Kafka knows
 * nothing of tags. */
char *kafka_default_instance_id(const char *client_id, const char *topic, const struct word_list *tags);

/* A member `differs` if it has partitions and none of `topic`, or has the default instance id of another
 * subscription. */
void kafka_describe_group(struct kafka *kafka, const char *group, const char *topic,
                          const struct word_list *tags, struct request *request);

void kafka_get_group_offset(struct kafka *kafka, const char *group, struct place place,
                            struct request *request);

void kafka_list_group_topics(struct broker *broker, const char *group, const char *topic,
                             struct request *request);

/* Kafka allows this only while the group has no members. */
void kafka_set_group_offset(struct kafka *kafka, const char *group, struct place place, int64_t offset,
                            struct request *request);

#endif
