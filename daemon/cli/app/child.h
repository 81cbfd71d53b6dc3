/* One run of a program for `exec`, in a process group of its own. The kernel kills that group if this process
 * dies first, even by SIGKILL. A descendant that leaves the group is not tracked. */
#ifndef MQS_CLI_APP_CHILD_H
#define MQS_CLI_APP_CHILD_H

#include "base/span.h"

enum { CHILD_STDERR_TAIL_BYTES = 512 };

struct child_options {
    char *const *argv;
    char *const *envp;
    struct span input; /* its stdin */
    int cancel_fd;     /* when this turns readable, the group gets SIGTERM, and SIGKILL 1 s later */
};

struct child_result {
    int wait_status;
    bool was_interrupted; /* we signalled the group, so wait_status does not tell how the work went */
    char stderr_tail[CHILD_STDERR_TAIL_BYTES];
    size_t stderr_tail_size;
};

/* Runs the program and copies its stderr to ours. Returns 0, or the errno value of why it could not be run.
 * On return every process of the group has ended, unless the program exited with 0 and was not cancelled.
 * Thread-safe. */
int child_run(const struct child_options *options, struct child_result *result);

#endif
