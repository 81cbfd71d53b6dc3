#include "base/unix_socket.h"

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"

#include <errno.h>
#include <event2/listener.h>
#include <grp.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { REST_MS = 500 };

struct unix_listener {
    struct evconnlistener *events;
    struct timer rest;
    char *path;
    int lock_fd;
    void (*on_accept)(void *ctx, int fd);
    void *ctx;
};

static int open_socket(const char *path, int flags, struct sockaddr_un *address, struct error *err)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address->sun_path) {
        error_set(err, "the socket path %s is too long; the limit is %zu bytes", path,
                  sizeof address->sun_path - 1);
        errno = ENAMETOOLONG;
        return -1;
    }
    memcpy(address->sun_path, path, strlen(path));
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    if (fd < 0)
        error_set(err, "cannot open a socket: %s", strerror(errno));
    return fd;
}

int unix_connect(const char *path, struct error *err)
{
    struct sockaddr_un address;
    int fd = open_socket(path, 0, &address, err);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    int cause = errno;
    error_set(err, "cannot connect to %s: %s", path, strerror(cause));
    close(fd);
    errno = cause;
    return -1;
}

static bool set_access(const struct unix_listener_setup *setup, struct error *err)
{
    if (setup->group) {
        const struct group *group = getgrnam(setup->group);
        int64_t gid = group ? (int64_t)group->gr_gid : -1;
        if (!group && !span_to_int(span_of(setup->group), &gid))
            return error_set(err, "socket_group: there is no group named %s", setup->group);
        if (chown(setup->path, (uid_t)-1, (gid_t)gid) != 0)
            return error_set(err, "cannot give %s to group %s: %s", setup->path, setup->group,
                             strerror(errno));
    }
    if (chmod(setup->path, setup->mode) != 0)
        return error_set(err, "cannot set the mode of %s: %s", setup->path, strerror(errno));
    return true;
}

/* Nobody can connect before listen(), so the socket is never open to more users than its mode allows. */
static int bind_socket(const struct unix_listener_setup *setup, struct error *err)
{
    struct sockaddr_un address;
    struct stat old;
    int fd = open_socket(setup->path, SOCK_NONBLOCK, &address, err);
    if (fd < 0)
        return -1;
    if (lstat(setup->path, &old) == 0 && S_ISSOCK(old.st_mode))
        unlink(setup->path);
    if (bind(fd, (struct sockaddr *)&address, sizeof address) != 0)
        error_set(err, "cannot listen on %s: %s", setup->path,
                  errno == EADDRINUSE ? "another file has that name" : strerror(errno));
    else if (set_access(setup, err))
        return fd;
    close(fd);
    return -1;
}

static int lock_path(const char *path, struct error *err)
{
    char *directory = xstrdup(path);
    char *lock = xprintf("%s.lock", path);
    int fd = file_make_dirs(dirname(directory), 0755, err) ? file_lock(lock, path, err) : -1;
    free(lock);
    free(directory);
    return fd;
}

static void on_connection(struct evconnlistener *events, int fd, struct sockaddr *peer, int size, void *ctx)
{
    struct unix_listener *listener = ctx;
    listener->on_accept(listener->ctx, fd);
}

static void on_accept_error(struct evconnlistener *events, void *ctx)
{
    struct unix_listener *listener = ctx;
    log_error("cannot accept connections", log_str("socket", listener->path),
              log_str("cause", strerror(errno)));
    evconnlistener_disable(events);
    timer_after(&listener->rest, REST_MS);
}

static void on_rested(void *ctx)
{
    struct unix_listener *listener = ctx;
    evconnlistener_enable(listener->events);
}

struct unix_listener *unix_listen(struct loop *loop, const struct unix_listener_setup *setup,
                                  struct error *err)
{
    int lock_fd = lock_path(setup->path, err);
    if (lock_fd < 0)
        return NULL;
    struct unix_listener *listener = xcalloc(1, sizeof *listener);
    int fd = bind_socket(setup, err);
    if (fd >= 0)
        listener->events = evconnlistener_new(loop->base, on_connection, listener,
                                              LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, SOMAXCONN, fd);
    if (!listener->events) {
        if (fd >= 0) {
            error_set(err, "cannot listen on %s: %s", setup->path, strerror(errno));
            close(fd);
        }
        close(lock_fd);
        free(listener);
        return NULL;
    }
    evconnlistener_set_error_cb(listener->events, on_accept_error);
    timer_init(&listener->rest, &loop->clock, on_rested, listener);
    listener->path = xstrdup(setup->path);
    listener->lock_fd = lock_fd;
    listener->on_accept = setup->on_accept;
    listener->ctx = setup->ctx;
    return listener;
}

void unix_listener_free(struct unix_listener *listener)
{
    if (!listener)
        return;
    timer_stop(&listener->rest);
    evconnlistener_free(listener->events);
    unlink(listener->path);
    close(listener->lock_fd);
    free(listener->path);
    free(listener);
}
