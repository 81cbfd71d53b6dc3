#include "cli/local/ask.h"

#include "base/unix_socket.h"
#include "cli/json_out.h"
#include "ops/admin.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

static int connect_to_daemon(const struct call *call, const char *path)
{
    struct error err;
    int fd = unix_connect(path, &err);
    if (fd >= 0)
        return fd;
    if (errno == ENOENT || errno == ECONNREFUSED)
        call_fail(call,
                  "no daemon is running at %s. Run this on the sidecar's machine or in its container, "
                  "with its config file",
                  path);
    else
        call_fail(call, "%s%s", err.text, errno == EACCES ? ". Run this as the daemon's user" : "");
    return -1;
}

static size_t on_read(void *buffer, size_t size, void *fd)
{
    return (size_t)recv(*(int *)fd, buffer, size, 0);
}

static json_t *exchange(const struct call *call, int fd, const char *line)
{
    struct timeval timeout = {ADMIN_TIMEOUT_MS / 1000, 0};
    (void)setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    errno = 0;
    bool sent = send(fd, line, strlen(line), MSG_NOSIGNAL) >= 0 && send(fd, "\n", 1, MSG_NOSIGNAL) >= 0;
    json_t *reply = sent ? json_load_callback(on_read, &fd, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
    if (!reply && errno == EAGAIN)
        call_fail(call,
                  "the daemon did not answer within %d s; it may be frozen, and may yet do what was asked",
                  ADMIN_TIMEOUT_MS / 1000);
    else if (!reply)
        call_fail(call, "the daemon hung up without an answer");
    return reply;
}

/* Only state_dir is read from the file: these commands are needed most when the rest of it is wrong. */
static json_t *ask(const struct call *call, const char *line)
{
    struct error err;
    char *state_dir = config_state_dir(call->config_path, &err);
    if (!state_dir) {
        call_fail(call, "%s (name the daemon's config file with -c FILE or MQ_SIDECAR_CONFIG)", err.text);
        return NULL;
    }
    char *path = admin_path(state_dir);
    free(state_dir);
    int fd = connect_to_daemon(call, path);
    free(path);
    if (fd < 0)
        return NULL;
    json_t *reply = exchange(call, fd, line);
    close(fd);
    return reply;
}

json_t *ask_daemon(struct call *call, json_t *request)
{
    char *line = json_dumps(request, JSON_COMPACT);
    json_t *reply = NULL;
    json_decref(request);
    if (!line)
        call_fail(call, "an argument is not valid UTF-8");
    else if (strlen(line) >= ADMIN_MAX_REQUEST_BYTES)
        call_fail(call, "the arguments are too long; the limit is %d bytes", ADMIN_MAX_REQUEST_BYTES);
    else
        reply = ask(call, line);
    free(line);
    if (json_object_get(reply, "error")) {
        call_fail(call, "%s", reply_text(reply, "error"));
        json_decref(reply);
        return NULL;
    }
    if (reply && call->json)
        json_out_indented(json_incref(reply));
    return reply;
}

const char *reply_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

long long reply_int(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}
