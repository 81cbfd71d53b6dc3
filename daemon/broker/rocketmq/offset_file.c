#include "broker/rocketmq/offset_file.h"

#include "base/file.h"
#include "broker/rocketmq/fastjson.h"

#include <errno.h>
#include <stdlib.h>

enum { FORMAT_VERSION = 1, MAX_FILE_BYTES = 16 << 20, WRITE_GAP_MS = 250 };

struct rmq_offset_file {
    LIST_ENTRY(rmq_offset_file) link;
    struct rmq_client *client;
    char *path;
    json_t *offsets; /* NULL until it has been read */
    bool changed;
    int64_t written_ms;
};

struct access {
    struct rmq_job job;
    struct rmq_offset_file *file;
    struct timer timer;
    char *key;
};

static bool are_offsets(json_t *offsets)
{
    const char *key = NULL;
    json_t *offset = NULL;
    json_object_foreach (offsets, key, offset) {
        if (!json_is_integer(offset) || json_integer_value(offset) < 0)
            return false;
    }
    return json_is_object(offsets);
}

static bool load(struct rmq_offset_file *file, struct error *err)
{
    if (file->offsets)
        return true;
    size_t size = 0;
    char *text = file_read(file->path, MAX_FILE_BYTES, &size, err);
    if (!text) {
        file->offsets = errno == ENOENT ? json_object() : NULL;
        return file->offsets != NULL;
    }
    json_t *root = json_loadb(text, size, 0, NULL);
    int64_t version = rmq_json_int(root, "version");
    if (version > FORMAT_VERSION)
        error_set(err, "%s was written by a newer mq-sidecar", file->path);
    else if (version != FORMAT_VERSION || !are_offsets(json_object_get(root, "offsets")))
        error_set(err, "%s is damaged; restore it, or delete it to begin again at `start`", file->path);
    else
        file->offsets = json_incref(json_object_get(root, "offsets"));
    json_decref(root);
    free(text);
    return file->offsets != NULL;
}

static bool save(struct rmq_offset_file *file, struct error *err)
{
    if (!file->changed)
        return true;
    struct rmq_buffer text = {0};
    rmq_json_put(&text, json_pack("{si sO}", "version", FORMAT_VERSION, "offsets", file->offsets));
    rmq_put(&text, SPAN("\n"));
    file->changed = !file_write(file->path, rmq_buffer_span(&text), err);
    file->written_ms = clock_now_ms(file->client->clock);
    rmq_buffer_clear(&text);
    return !file->changed;
}

static void clear(void *job)
{
    struct access *access = job;
    timer_stop(&access->timer);
    free(access->key);
}

static struct access *access_new(struct rmq_offset_file *file, const char *group, struct place place,
                                 struct request *request, void (*on_fire)(void *ctx))
{
    struct access *access = rmq_job_new(file->client, sizeof *access, request, clear);
    access->file = file;
    access->key = xprintf("%s %s %s", group, place.topic, place.queue);
    timer_init(&access->timer, file->client->clock, on_fire, access);
    return access;
}

static void on_get(void *ctx)
{
    struct access *access = ctx;
    struct error err;
    if (!load(access->file, &err)) {
        rmq_job_fail(&access->job, BROKER_FAILED, err.text);
        return;
    }
    const json_t *offset = json_object_get(access->file->offsets, access->key);
    rmq_job_finish(&access->job, &(struct broker_reply){.offset = offset ? json_integer_value(offset) : -1});
}

void rmq_offset_file_get(struct rmq_offset_file *file, const char *group, struct place place,
                         struct request *request)
{
    timer_after(&access_new(file, group, place, request, on_get)->timer, 0);
}

static void on_set(void *ctx)
{
    struct access *access = ctx;
    struct error err;
    error_set(&err, "cannot read %s", access->file->path);
    if (access->file->offsets && save(access->file, &err))
        rmq_job_finish(&access->job, &(struct broker_reply){BROKER_OK});
    else
        rmq_job_fail(&access->job, BROKER_FAILED, err.text);
}

void rmq_offset_file_set(struct rmq_offset_file *file, const char *group, struct place place, int64_t offset,
                         struct request *request)
{
    struct access *access = access_new(file, group, place, request, on_set);
    struct error err;
    if (load(file, &err)) {
        json_object_set_new_nocheck(file->offsets, access->key, json_integer(offset));
        file->changed = true;
    }
    /* Not in this turn, so that the commits of other queues can join it. */
    int64_t next_ms = clock_now_ms(file->client->clock) + 1;
    int64_t allowed_ms = file->written_ms + WRITE_GAP_MS;
    timer_at(&access->timer, allowed_ms > next_ms ? allowed_ms : next_ms);
}

struct rmq_offset_file *rmq_offset_file(struct rmq_client *client, const char *group)
{
    char *path = xprintf("%s/offsets-%s.json", client->state_dir, group);
    struct rmq_offset_file *file = NULL;
    LIST_FOREACH (file, &client->offset_files, link) {
        if (strcmp(file->path, path) == 0) {
            free(path);
            return file;
        }
    }
    file = xmalloc(sizeof *file);
    *file = (struct rmq_offset_file){.client = client, .path = path};
    LIST_INSERT_HEAD(&client->offset_files, file, link);
    return file;
}

void rmq_offset_files_free(struct rmq_client *client)
{
    struct rmq_offset_file *file = LIST_FIRST(&client->offset_files);
    while (file) {
        struct rmq_offset_file *next = LIST_NEXT(file, link);
        json_decref(file->offsets);
        free(file->path);
        free(file);
        file = next;
    }
    LIST_INIT(&client->offset_files);
}
