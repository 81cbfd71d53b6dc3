#include "broker/kafka/worker.h"

#include "base/log.h"
#include "base/memory.h"

#include <errno.h>
#include <event2/event.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { MAX_THREADS = 8 };

STAILQ_HEAD(job_list, kafka_job);

struct kafka_workers {
    /* The loop's alone. */
    struct event *event;
    pthread_t threads[MAX_THREADS];
    size_t thread_count;
    size_t open_jobs;

    int fd;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct job_list waiting;
    struct job_list done;
    bool stopping;
};

static void *work(void *ctx)
{
    struct kafka_workers *workers = ctx;
    pthread_mutex_lock(&workers->lock);
    while (!workers->stopping) {
        struct kafka_job *job = STAILQ_FIRST(&workers->waiting);
        if (!job) {
            pthread_cond_wait(&workers->changed, &workers->lock);
            continue;
        }
        STAILQ_REMOVE_HEAD(&workers->waiting, link);
        pthread_mutex_unlock(&workers->lock);
        job->run(job);
        pthread_mutex_lock(&workers->lock);
        STAILQ_INSERT_TAIL(&workers->done, job, link);
        (void)eventfd_write(workers->fd, 1);
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

static void on_jobs_done(evutil_socket_t fd, short what, void *ctx)
{
    struct kafka_workers *workers = ctx;
    eventfd_t ignored;
    (void)eventfd_read(fd, &ignored);
    pthread_mutex_lock(&workers->lock);
    struct kafka_job *job = STAILQ_FIRST(&workers->done);
    STAILQ_INIT(&workers->done);
    pthread_mutex_unlock(&workers->lock);
    while (job) {
        struct kafka_job *next = STAILQ_NEXT(job, link);
        workers->open_jobs--;
        job->on_done(job);
        job = next;
    }
}

struct kafka_workers *kafka_workers_new(struct loop *loop, struct error *err)
{
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0) {
        error_set(err, "cannot make an eventfd: %s", strerror(errno));
        return NULL;
    }
    struct kafka_workers *workers = xcalloc(1, sizeof *workers);
    workers->fd = fd;
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->changed, NULL);
    STAILQ_INIT(&workers->waiting);
    STAILQ_INIT(&workers->done);
    workers->event = event_new(loop->base, fd, EV_READ | EV_PERSIST, on_jobs_done, workers);
    event_add(workers->event, NULL);
    return workers;
}

static void add_thread(struct kafka_workers *workers)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(&workers->threads[workers->thread_count], NULL, work, workers);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure)
        log_error("cannot start a thread", log_str("error", strerror(failure)));
    else
        workers->thread_count++;
}

void kafka_workers_submit(struct kafka_workers *workers, struct kafka_job *job)
{
    if (++workers->open_jobs > workers->thread_count && workers->thread_count < MAX_THREADS)
        add_thread(workers);
    pthread_mutex_lock(&workers->lock);
    STAILQ_INSERT_TAIL(&workers->waiting, job, link);
    pthread_cond_signal(&workers->changed);
    pthread_mutex_unlock(&workers->lock);
}

bool kafka_workers_finish(struct kafka_workers *workers, int timeout_ms)
{
    event_free(workers->event);
    struct clock clock = {0};
    clock_read_system(&clock);
    int64_t until_ms = clock_now_ms(&clock) + timeout_ms;
    while (workers->open_jobs && clock_now_ms(&clock) < until_ms) {
        (void)poll(&(struct pollfd){.fd = workers->fd, .events = POLLIN}, 1,
                   (int)(until_ms - clock_now_ms(&clock)));
        on_jobs_done(workers->fd, EV_READ, workers);
        clock_read_system(&clock);
    }
    if (workers->open_jobs)
        return false;

    pthread_mutex_lock(&workers->lock);
    workers->stopping = true;
    pthread_cond_broadcast(&workers->changed);
    pthread_mutex_unlock(&workers->lock);
    for (size_t i = 0; i < workers->thread_count; i++)
        pthread_join(workers->threads[i], NULL);
    pthread_cond_destroy(&workers->changed);
    pthread_mutex_destroy(&workers->lock);
    close(workers->fd);
    free(workers);
    return true;
}
