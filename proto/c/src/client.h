/* What the library's files share.
 *
 *     run.c      the caller's thread: connects, watches the workers, drains
 *     workers.c  the threads that read the socket and run handlers
 *     session.c  the protocol's state: deliveries, cancellations, capacity
 *     job.c      one delivery, and the calls that its handler makes
 *     wire.c     frames to and from the socket
 *
 * One lock guards a client. It is held in every call declared here, unless the comment says otherwise. */
#ifndef MQ_CLIENT_H
#define MQ_CLIENT_H

#include "mq_sidecar.h"
#include "sidecar.pb-c.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

enum {
    MQ_MAX_REASON_BYTES = 4096,
    MQ_SMALL_FRAME_BYTES = 64 * 1024,
    MQ_MAX_RUNNING_KEY_BYTES = 32 * 1024,
};

struct mq_buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
};

struct mq_job {
    struct mq_delivery delivery; /* first, so that a handler's pointer is also the job's */
    TAILQ_ENTRY(mq_job) link;
    struct mq_client *client;
    Mqsidecar__V1__SidecarFrame *frame; /* owns the messages' bytes */
    uint64_t token;
    bool unreported; /* from an earlier connection, and not named in a Running on this one */
    int64_t latest_deadline_unix_ms;
    pthread_t thread;
    atomic_bool cancelled;
    int cancel_fd;

    /* The answer. */
    enum mq_result result;
    bool not_started;
    char *reason;
    uint32_t delay_ms;
    uint32_t position;

    struct mq_message messages[]; /* followed by their properties */
};

TAILQ_HEAD(mq_jobs, mq_job);

struct mq_client {
    struct mq_options options; /* with the defaults filled in */
    pthread_mutex_t lock;
    int wake_fd; /* wakes the caller's thread */

    /* The connection. Only the thread that is reading touches `in` or closes `fd`. */
    int fd;
    bool subscribed;
    struct mq_buffer in;
    struct mq_buffer out;
    uint32_t max_frame_bytes;
    uint32_t ack_deadline_ms;
    uint32_t max_extension_ms;
    int capacity; /* as last told to the sidecar */
    int retry_ms; /* the pause before the next attempt to connect */
    bool draining;
    bool drained;
    bool refused;

    struct mq_jobs waiting;
    struct mq_jobs live;      /* running, and not cancelled */
    struct mq_jobs cancelled; /* still running, from any connection */
    int waiting_count;
    int running; /* handlers, cancelled or not */
    int cancelled_count;
    int unreported_count; /* 0 once subscribed, unless the sidecar is of revision 1 */

    pthread_cond_t work;
    int threads;
    int idle;   /* asleep, and not yet called */
    int calls;  /* wake-ups that no sleeper has taken yet */
    int coming; /* woken or created, and yet to look for work */
    int streak; /* quick handlers in a row */
    uint64_t starts;
    uint64_t starts_seen;
    int held;              /* unwritten answers */
    int64_t held_since_us; /* when the oldest was ready */
    bool reading;
    bool watched;
    bool finished;  /* workers are to exit */
    bool abandoned; /* mq_sidecar_run has returned: the last worker frees the client */
};

/* run.c */
MQ_PRINTF(2) void mq_client_log(const struct mq_client *client, const char *format, ...);
void mq_client_free(struct mq_client *client); /* without the lock */

/* workers.c */
/* Wakes or creates threads to take the waiting jobs, and to read. */
void mq_workers_rouse(struct mq_client *client);
/* To be called every MQ_WATCH_US while client->watched is set. */
void mq_workers_watch(struct mq_client *client);
enum { MQ_WATCH_US = 1000 };

/* session.c */
/* Takes over a connected socket, and subscribes. */
void mq_session_open(struct mq_client *client, int fd);
/* Acts on the whole frames in client->in. False if the connection must end. */
bool mq_session_receive(struct mq_client *client);
/* Closes the socket, forgets the waiting jobs and cancels the running ones. */
void mq_session_close(struct mq_client *client);
/* The next job for this thread to run, or NULL. */
struct mq_job *mq_session_start(struct mq_client *client);
/* Queues the answer of a job that mq_session_start gave, and frees the job. */
void mq_session_finish(struct mq_client *client, struct mq_job *job);
void mq_session_drain(struct mq_client *client);

/* job.c */
/* Takes over the frame, which holds a Delivery. */
struct mq_job *mq_job_new(struct mq_client *client, Mqsidecar__V1__SidecarFrame *frame);
void mq_job_free(struct mq_job *job);
/* Runs the handler and records its answer. Without the lock. */
void mq_job_run(struct mq_job *job, int64_t now_unix_us);
void mq_job_interrupt(struct mq_job *job);
int64_t mq_unix_us(void);

/* wire.c */
/* Returns memory, or aborts if that is NULL. */
void *mq_must(void *memory);
/* Waits for more bytes. False when the connection has ended. Without the lock. */
bool mq_wire_read(int fd, struct mq_buffer *in);
/* NULL if the bytes are malformed. Release the frame with mq_wire_free(). */
Mqsidecar__V1__SidecarFrame *mq_wire_unpack(const uint8_t *bytes, size_t size);
void mq_wire_free(Mqsidecar__V1__SidecarFrame *frame);
/* Writes client->out. A failure shuts the socket down, for the reader to find. */
void mq_wire_flush(struct mq_client *client);
/* These append a frame to `out`. */
void mq_wire_subscribe(struct mq_buffer *out, const struct mq_options *options, int concurrency);
void mq_wire_report_running(struct mq_buffer *out, const struct mq_job *job); /* one for each message */
void mq_wire_answer(struct mq_buffer *out, const struct mq_job *job);
void mq_wire_extend(struct mq_buffer *out, uint64_t token);
void mq_wire_capacity(struct mq_buffer *out, int concurrency);
void mq_wire_drain(struct mq_buffer *out);

#endif
