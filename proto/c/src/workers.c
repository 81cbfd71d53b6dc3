/* The threads that read the socket and run handlers.
 *
 * Any worker does whichever is needed. Ordinarily, one that takes a job first calls others to read and to
 * take the remaining jobs. That hand-off costs more than a very quick handler does, so after a streak of
 * those the worker calls nobody: it runs all that it has read, and answers half of the slots at a time, so
 * that the sidecar refills one half while the other runs. The caller's thread then watches, and calls the
 * others if a handler is not back within MQ_WATCH_US or two. */
#include "client.h"

#include <string.h>
#include <sys/eventfd.h>

enum {
    QUICK_US = 20,
    QUICK_STREAK = 64,
    MAX_STREAK =
        3 * QUICK_STREAK, /* a slow handler takes QUICK_STREAK off: it may just have been pre-empted */
    LEAST_HELD = 16,      /* fewer answers are not worth a write of their own */
    CALLED_AT_ONCE = 2,   /* each calls more when it takes a job */
};

static int next_streak(int streak, int64_t took_us)
{
    if (took_us > QUICK_US)
        return streak > QUICK_STREAK ? streak - QUICK_STREAK : 0;
    return streak < MAX_STREAK ? streak + 1 : streak;
}

/* Counts one more unwritten answer. False if they should be written now. */
static bool hold_answer(struct mq_client *client, int64_t now_us)
{
    if (client->out.size == 0) {
        client->held = 0;
        client->held_since_us = now_us;
    }
    client->held++;
    bool half = client->held >= LEAST_HELD && 2 * client->held >= client->options.concurrency;
    return !half && now_us - client->held_since_us <= MQ_WATCH_US;
}

static void run_job(struct mq_client *client, struct mq_job *job)
{
    client->starts++;
    if (client->streak < QUICK_STREAK) {
        mq_wire_flush(client);
        mq_workers_rouse(client);
    } else if (!client->watched) {
        client->watched = true;
        eventfd_write(client->wake_fd, 1);
    }

    pthread_mutex_unlock(&client->lock);
    int64_t started_us = mq_unix_us();
    mq_job_run(job, started_us);
    int64_t ended_us = mq_unix_us();
    pthread_mutex_lock(&client->lock);

    client->streak = next_streak(client->streak, ended_us - started_us);
    bool held = hold_answer(client, ended_us);
    mq_session_finish(client, job);
    if (!held)
        mq_wire_flush(client);
}

static void read_frames(struct mq_client *client)
{
    int fd = client->fd;
    client->reading = true;
    pthread_mutex_unlock(&client->lock);
    bool open = mq_wire_read(fd, &client->in);
    pthread_mutex_lock(&client->lock);
    client->reading = false;
    if (!open && !client->draining)
        mq_client_log(client, "lost the connection");
    if (!open || !mq_session_receive(client))
        mq_session_close(client);
}

static void sleep_until_called(struct mq_client *client)
{
    client->idle++;
    while (client->calls == 0 && !client->finished)
        pthread_cond_wait(&client->work, &client->lock);
    client->calls--;
    client->coming--;
}

static void *work(void *argument)
{
    struct mq_client *client = argument;
    pthread_mutex_lock(&client->lock);
    client->coming--;
    while (!client->finished) {
        struct mq_job *job = mq_session_start(client);
        if (job) {
            run_job(client, job);
            continue;
        }
        mq_wire_flush(client);
        if (client->fd >= 0 && !client->reading)
            read_frames(client);
        else
            sleep_until_called(client);
    }
    bool last = --client->threads == 0 && client->abandoned;
    eventfd_write(client->wake_fd, 1);
    pthread_mutex_unlock(&client->lock);
    if (last)
        mq_client_free(client);
    return NULL;
}

static bool add_thread(struct mq_client *client)
{
    if (client->threads > client->options.concurrency + client->options.spare_workers)
        return false;
    pthread_t thread;
    int error = pthread_create(&thread, NULL, work, client);
    if (error) {
        mq_client_log(client, "cannot start a worker thread: %s", strerror(error));
        return false;
    }
    pthread_detach(thread);
    client->threads++;
    return true;
}

void mq_workers_rouse(struct mq_client *client)
{
    int wanted = client->waiting_count + (client->fd >= 0 && !client->reading);
    for (; client->coming < wanted && client->coming < CALLED_AT_ONCE; client->coming++) {
        if (client->idle > 0) {
            client->idle--;
            client->calls++;
            pthread_cond_signal(&client->work);
        } else if (!add_thread(client)) {
            return;
        }
    }
}

void mq_workers_watch(struct mq_client *client)
{
    if (client->starts != client->starts_seen) {
        client->starts_seen = client->starts;
        return;
    }
    client->watched = false;
    if (client->running > 0 && (!client->reading || client->waiting_count > 0))
        client->streak = 0;
    mq_wire_flush(client);
    mq_workers_rouse(client);
}
