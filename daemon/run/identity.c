#include "run/identity.h"

#include "base/file.h"
#include "base/host.h"
#include "base/memory.h"
#include "broker/broker.h"

#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

enum { FORMAT_VERSION = 1 };

static void read_host(char host[HOST_NAME_BYTES])
{
    for (char *c = host_name(host); *c; c++)
        if (!isalnum((unsigned char)*c))
            *c = '-';
}

/* NULL if the file is missing, unreadable or from another host: a new id is always safe. */
static char *read_id(const char *path, const char *host)
{
    json_t *stored = json_load_file(path, 0, NULL);
    const char *id = NULL;
    const char *stored_host = NULL;
    int version = 0;
    bool is_ours =
        stored &&
        json_unpack(stored, "{sissss}", "version", &version, "host", &stored_host, "client_id", &id) == 0 &&
        version == FORMAT_VERSION && strcmp(stored_host, host) == 0 &&
        span_starts(span_of(id), SPAN(BROKER_SIDECAR_PREFIX));
    char *copy = is_ours ? xstrdup(id) : NULL;
    json_decref(stored);
    return copy;
}

/* A full disk must not stop delivery: without the file, a crash merely takes a few seconds longer to get
 * over. */
static char *make_id(const char *path, const char *host)
{
    uint64_t random = 0;
    if (getentropy(&random, sizeof random) != 0)
        abort();
    char *id = xprintf(BROKER_SIDECAR_PREFIX "%s-%016" PRIx64, host, random);
    json_t *stored = json_pack("{sissss}", "version", FORMAT_VERSION, "host", host, "client_id", id);
    char *text = json_dumps(stored, 0);
    struct error err;
    if (!file_write(path, span_of(text), &err))
        log_warning("the client id will not survive a restart", log_str("cause", err.text));
    free(text);
    json_decref(stored);
    return id;
}

bool identity_init(struct identity *identity, const char *state_dir, struct error *err)
{
    char *lock = xprintf("%s/lock", state_dir);
    char *what = xprintf("state_dir %s", state_dir);
    char *path = xprintf("%s/identity.json", state_dir);
    char host[HOST_NAME_BYTES];
    read_host(host);
    identity->lock_fd = file_make_dirs(state_dir, 0700, err) ? file_lock(lock, what, err) : -1;
    if (identity->lock_fd >= 0)
        identity->client_id = read_id(path, host);
    if (identity->lock_fd >= 0 && !identity->client_id)
        identity->client_id = make_id(path, host);
    free(path);
    free(what);
    free(lock);
    return identity->client_id != NULL;
}

void identity_clear(struct identity *identity)
{
    if (identity->client_id)
        close(identity->lock_fd);
    free(identity->client_id);
}
