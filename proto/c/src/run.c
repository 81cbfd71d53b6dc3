/* The caller's thread: connects, watches the workers, and drains. */
#include "client.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum {
    LEAST_SPARES = 16, /* by default */
    FIRST_RETRY_MS = 25,
    LAST_RETRY_MS = 1000,
    WRITE_TIMEOUT_S = 10,
    DEFAULT_DRAIN_TIMEOUT_MS = 25000,
    LATE_ANSWER_MS = 2000, /* how long a stop waits for handlers that are already cancelled */
};

static pthread_once_t stop_once = PTHREAD_ONCE_INIT;
static atomic_bool stop_asked;
static atomic_int stop_fd = -1; /* never read, so it wakes every client */
static _Atomic pid_t owner_pid; /* the process that opened stop_fd; a forked child shares the descriptor */

static void open_stop_fd(void)
{
    owner_pid = getpid();
    stop_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

void mq_sidecar_stop(void)
{
    int saved_errno = errno;
    stop_asked = true;
    if (getpid() == owner_pid && stop_fd >= 0)
        eventfd_write(stop_fd, 1);
    errno = saved_errno;
}

/* A forked child inherits this handler, and must still terminate on SIGTERM. Unlike a pthread_atfork handler,
 * the check here also covers a signal that arrives right after the fork. */
static void on_signal(int number)
{
    if (getpid() != owner_pid) {
        (void)signal(number, SIG_DFL);
        (void)raise(number);
    } else if (number != SIGURG) {
        mq_sidecar_stop();
    }
}

static void catch_signal(int number, int flags)
{
    struct sigaction action;
    if (sigaction(number, NULL, &action) != 0 || action.sa_handler != SIG_DFL)
        return;
    action = (struct sigaction){.sa_handler = on_signal, .sa_flags = flags};
    sigaction(number, &action, NULL);
}

void mq_client_log(const struct mq_client *client, const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    const struct mq_options *options = &client->options;
    if (options->log)
        options->log(options->context, line);
    else
        (void)fprintf(stderr, "mq-sidecar: %s: %s\n", options->subscription, line);
}

static int64_t monotonic_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Sleeps without the lock until something may have changed, or for timeout_ms if that is not negative. */
static void wait_for_news(struct mq_client *client, int64_t timeout_ms)
{
    bool watching = client->watched;
    struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000};
    if (watching)
        timeout = (struct timespec){0, MQ_WATCH_US * 1000L};
    struct pollfd fds[] = {{client->wake_fd, POLLIN, 0}, {client->draining ? -1 : stop_fd, POLLIN, 0}};

    pthread_mutex_unlock(&client->lock);
    eventfd_t count;
    if (ppoll(fds, 2, watching || timeout_ms >= 0 ? &timeout : NULL, NULL) > 0)
        eventfd_read(client->wake_fd, &count);
    pthread_mutex_lock(&client->lock);

    if (client->watched)
        mq_workers_watch(client);
}

/* Returns 0 or an errno value. */
static int try_to_connect(struct mq_client *client)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, client->options.socket_path, strlen(client->options.socket_path) + 1);
    struct timeval timeout = {.tv_sec = WRITE_TIMEOUT_S};
    if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) != 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof address) != 0) {
        int error = errno;
        close(fd);
        return error;
    }
    mq_session_open(client, fd);
    mq_workers_rouse(client);
    return 0;
}

static bool serving(const struct mq_client *client)
{
    return !stop_asked && !client->refused;
}

static void back_off(struct mq_client *client)
{
    client->retry_ms = client->retry_ms ? 2 * client->retry_ms : FIRST_RETRY_MS;
    if (client->retry_ms > LAST_RETRY_MS)
        client->retry_ms = LAST_RETRY_MS;
    int64_t until_ms = monotonic_ms() + client->retry_ms;
    for (int64_t left_ms = client->retry_ms; left_ms > 0 && serving(client);
         left_ms = until_ms - monotonic_ms())
        wait_for_news(client, left_ms);
}

static void serve(struct mq_client *client)
{
    int last_error = 0;
    while (serving(client)) {
        int error = try_to_connect(client);
        if (error && error != last_error)
            mq_client_log(client, "waiting for the sidecar at %s: %s", client->options.socket_path,
                          strerror(error));
        last_error = error;
        while (client->fd >= 0 && serving(client))
            wait_for_news(client, -1);
        back_off(client);
    }
}

static void drain(struct mq_client *client)
{
    mq_session_drain(client);
    mq_wire_flush(client);
    int64_t until_ms = monotonic_ms() + client->options.drain_timeout_ms;
    for (int64_t now_ms = monotonic_ms(); now_ms < until_ms; now_ms = monotonic_ms()) {
        bool released = client->drained || client->fd < 0;
        if (released && client->running == 0)
            break;
        if (released && until_ms > now_ms + LATE_ANSWER_MS)
            until_ms = now_ms + LATE_ANSWER_MS;
        wait_for_news(client, until_ms - now_ms);
    }
    mq_wire_flush(client);
}

/* Ends the connection and every worker that is not inside a handler. */
static void finish(struct mq_client *client)
{
    client->finished = true;
    client->watched = false;
    pthread_cond_broadcast(&client->work);
    if (client->reading)
        shutdown(client->fd, SHUT_RDWR);
    while (client->threads > client->running)
        wait_for_news(client, -1);
    if (client->fd >= 0)
        mq_session_close(client);
    if (client->running > 0)
        mq_client_log(client, "leaving %d handlers that did not stop", client->running);
}

static const char *fault_in(const struct mq_options *options)
{
    if (!*options->subscription)
        return "no subscription is named";
    if (!options->handler == !options->batch_handler)
        return "set one of handler and batch_handler";
    if (options->concurrency < 1 || options->concurrency > MQ_MAX_CONCURRENCY)
        return "concurrency must be 1 to 4096";
    if (options->spare_workers < 0 || options->spare_workers > MQ_MAX_CONCURRENCY)
        return "spare_workers must be at most 4096, or MQ_NO_SPARES";
    if (strlen(options->socket_path) >= sizeof((struct sockaddr_un){0}.sun_path))
        return "the socket's path is too long";
    return NULL;
}

static struct mq_options with_defaults(struct mq_options options)
{
    if (!options.subscription)
        options.subscription = "";
    if (!options.socket_path)
        options.socket_path = getenv("MQ_SIDECAR_SOCKET");
    if (!options.socket_path || !*options.socket_path)
        options.socket_path = MQ_DEFAULT_SOCKET;
    if (!options.app_name)
        options.app_name = program_invocation_short_name;
    if (options.concurrency == 0)
        options.concurrency = 1;
    if (options.spare_workers == 0)
        options.spare_workers = options.concurrency > LEAST_SPARES ? options.concurrency : LEAST_SPARES;
    else if (options.spare_workers == MQ_NO_SPARES)
        options.spare_workers = 0;
    if (options.drain_timeout_ms == 0)
        options.drain_timeout_ms = DEFAULT_DRAIN_TIMEOUT_MS;
    return options;
}

static struct mq_client *client_new(const struct mq_options *options)
{
    struct mq_client *client = mq_must(calloc(1, sizeof *client));
    client->options = with_defaults(*options);
    client->fd = -1;
    TAILQ_INIT(&client->waiting);
    TAILQ_INIT(&client->live);
    TAILQ_INIT(&client->cancelled);
    pthread_mutex_init(&client->lock, NULL);
    pthread_cond_init(&client->work, NULL);
    client->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return client;
}

void mq_client_free(struct mq_client *client)
{
    if (client->wake_fd >= 0)
        close(client->wake_fd);
    pthread_cond_destroy(&client->work);
    pthread_mutex_destroy(&client->lock);
    free(client->in.data);
    free(client->out.data);
    free(client);
}

bool mq_sidecar_run(const struct mq_options *options)
{
    pthread_once(&stop_once, open_stop_fd);
    struct mq_client *client = client_new(options);
    const char *fault = client->wake_fd < 0 || stop_fd < 0 ? "out of file descriptors" : NULL;
    if (!fault)
        fault = fault_in(&client->options);
    if (fault) {
        mq_client_log(client, "%s", fault);
        mq_client_free(client);
        return false;
    }
    if (!options->no_signals) {
        catch_signal(SIGTERM, SA_RESTART);
        catch_signal(SIGINT, SA_RESTART);
        catch_signal(SIGURG, 0);
    }

    pthread_mutex_lock(&client->lock);
    serve(client);
    drain(client);
    finish(client);
    bool stopped_cleanly = !client->refused;
    bool last = client->threads == 0;
    client->abandoned = true;
    pthread_mutex_unlock(&client->lock);
    if (last)
        mq_client_free(client);
    return stopped_cleanly;
}
