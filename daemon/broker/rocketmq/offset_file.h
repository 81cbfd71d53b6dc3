/* A broadcasting member's offsets, in state_dir/offsets-GROUP.json:
 *
 *     {"version": 1, "offsets": {"GROUP TOPIC QUEUE": NEXT_OFFSET, ...}}
 *
 * A file that cannot be read, or has another version, fails every request and is never overwritten. */
#ifndef MQS_ROCKETMQ_OFFSET_FILE_H
#define MQS_ROCKETMQ_OFFSET_FILE_H

#include "broker/rocketmq/client.h"

struct rmq_offset_file;

/* The client keeps it until rmq_offset_files_free(). */
struct rmq_offset_file *rmq_offset_file(struct rmq_client *client, const char *group);
void rmq_offset_files_free(struct rmq_client *client);

/* As get_commit and commit. A commit completes once it is on disk; those close in time share one write. */
void rmq_offset_file_get(struct rmq_offset_file *file, const char *group, struct place place,
                         struct request *request);
void rmq_offset_file_set(struct rmq_offset_file *file, const char *group, struct place place, int64_t offset,
                         struct request *request);

#endif
