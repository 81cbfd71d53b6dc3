/* The operations of broker.h that are not a stream's or a member's. Their contracts are there. */
#ifndef MQS_ROCKETMQ_OPERATIONS_H
#define MQS_ROCKETMQ_OPERATIONS_H

#include "broker/rocketmq/client.h"

/* queues.c */
void rmq_list_queues(struct broker *broker, const char *topic, struct request *request);

/* group_topics.c */
void rmq_list_group_topics(struct broker *broker, const char *group, const char *topic,
                           struct request *request);

/* offsets.c */
void rmq_find_offset(struct broker *broker, struct place place, struct position position,
                     struct request *request);
void rmq_get_commit(struct broker *broker, struct member *member, const char *group, struct place place,
                    struct request *request);
void rmq_commit(struct broker *broker, struct member *member, const char *group, struct place place,
                int64_t offset, struct request *request);

/* read.c */
void rmq_read(struct broker *broker, const char *group, struct place place, int64_t offset, size_t max_count,
              struct request *request);

/* write.c */
void rmq_write(struct broker *broker, struct place place, const struct message *messages, size_t count,
               struct request *request);
/* The same, to a topic that may lie outside the namespace. */
void rmq_write_to(struct rmq_client *client, struct rmq_topic *topic, const char *queue,
                  const struct message *messages, size_t count, struct request *request);

/* provision.c */
void rmq_provision(struct broker *broker, const struct subscription_config *subscription, bool print_only,
                   struct request *request);

/* roster.c */
void rmq_list_members(struct broker *broker, const struct subscription_config *subscription,
                      struct request *request);

#endif
