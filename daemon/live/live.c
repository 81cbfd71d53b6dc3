#include "live/live.h"

#include "base/memory.h"
#include "config/parts.h"
#include "config/reader.h"
#include "live/apollo.h"
#include "live/cache.h"
#include "live/edition.h"
#include "live/lookout.h"
#include "live/overlay.h"

#include <stdlib.h>

/* What one file and one set of Apollo's values come to. */
struct result {
    struct config *config;
    struct config *spare; /* the same again, for the caller */
    struct overlay overlay;
    struct word_list needs_restart;
};

struct live {
    struct clock *clock;
    char *path;
    struct lookout lookout;
    struct document *first_document;
    struct config *first; /* from the file alone */

    struct document *edition; /* in force, as are the next three */
    struct file_stamp stamp;
    json_t *values;
    struct result result;

    struct apollo *apollo;
    char *source;
    json_t *refused_values; /* Apollo's newest, if they are not in force */
    struct error file_error, release_error;
    int64_t loaded_unix_ms;
    uint64_t reloads, failures;
    void (*on_config)(void *ctx, struct config *next);
    void *ctx;
};

static void result_clear(struct result *result)
{
    config_free(result->config);
    config_free(result->spare);
    overlay_clear(&result->overlay);
    word_list_clear(&result->needs_restart);
    *result = (struct result){0};
}

/* The settings must be good both as written, which a restart would use, and as they can be applied now. */
static bool combine(const struct live *live, const struct document *file, json_t *values,
                    struct result *result, struct error *err)
{
    *result = (struct result){0};
    struct document *document = document_copy(file);
    overlay_apply(&result->overlay, document, values, live->source);
    struct config *as_written = config_build(document, err);
    if (as_written) {
        parts_compare(live->first, as_written, SETTING_RESTART, &result->needs_restart);
        edition_keep_restart_settings(document, live->first_document);
        result->config = config_build(document, err);
        result->spare = config_build(document, err);
    }
    config_free(as_written);
    document_free(document);
    if (!result->config)
        result_clear(result);
    return result->config != NULL;
}

static void log_keys(enum log_level level, const char *event, const struct word_list *keys)
{
    char *text = word_list_join(keys, ",");
    if (keys->count)
        log_at(level, event, log_str("settings", text));
    free(text);
}

/* Takes the result. False if no value changes. */
static bool put_in_force(struct live *live, struct result *result)
{
    struct word_list changed = {0};
    parts_compare(live->result.config, result->config, 0, &changed);
    if (!word_list_equal(&live->result.needs_restart, &result->needs_restart))
        log_keys(LEVEL_WARNING, "changed settings need a restart; their old values stay in force",
                 &result->needs_restart);
    if (result->overlay.ignored &&
        !span_equal(span_of(result->overlay.ignored), span_of(live->result.overlay.ignored)))
        log_warning("a key in Apollo is ignored", log_str("error", result->overlay.ignored));
    result_clear(&live->result);
    live->result = *result;
    struct config *next = live_take_first(live);
    bool differs = changed.count > 0;
    log_keys(LEVEL_INFO, "settings reloaded", &changed);
    word_list_clear(&changed);
    if (differs) {
        live->reloads++;
        live->loaded_unix_ms = clock_unix_ms(live->clock);
        live->on_config(live->ctx, next);
    } else {
        config_free(next);
    }
    return differs;
}

/* Takes `values`, which are now the newest and in force. */
static void accept_values(struct live *live, json_t *values)
{
    struct error err;
    if (!json_equal(values, live->values) &&
        !cache_write(live->first->sidecar.state_dir, live->source, values, &err))
        log_error("cannot keep Apollo's values for the next start", log_str("error", err.text));
    json_decref(live->values);
    live->values = values;
    json_decref(live->refused_values);
    live->refused_values = NULL;
}

static void on_release(void *ctx, json_t *all)
{
    struct live *live = ctx;
    json_t *values = overlay_pick(all);
    struct result result;
    if (combine(live, live->edition, values, &result, &live->release_error)) {
        accept_values(live, values);
        put_in_force(live, &result);
        return;
    }
    log_error("Apollo's release is refused; previous settings stay in force",
              log_str("error", live->release_error.text));
    live->failures++;
    json_decref(live->refused_values);
    live->refused_values = values;
}

/* A new file may be what a refused release was waiting for. */
static bool combine_new_file(struct live *live, const struct document *file, struct result *result,
                             struct error *err)
{
    if (!live->refused_values || !combine(live, file, live->refused_values, result, err))
        return combine(live, file, live->values, result, err);
    accept_values(live, json_incref(live->refused_values));
    return true;
}

/* A file that was put in place by a rename was finished first, so it is trusted as on SIGHUP. */
static void reload(struct live *live, bool asked)
{
    struct result result;
    struct error err;
    bool regular = lookout_take(&live->lookout) || error_set(&err, "%s is not a regular file", live->path);
    struct document *next = regular ? reader_load(live->path, &err) : NULL;
    bool trusted = asked || !lookout_same_file(&live->lookout.taken, &live->stamp);
    if (!next || !edition_check_whole(next, live->edition, trusted, &err) ||
        !combine_new_file(live, next, &result, &err)) {
        log_error("cannot reload; previous settings stay in force", log_str("error", err.text));
        live->file_error = err;
        live->failures++;
        document_free(next);
        return;
    }
    document_free(live->edition);
    live->edition = next;
    live->stamp = live->lookout.taken;
    live->file_error.text[0] = '\0';
    if (!put_in_force(live, &result))
        log_info("settings read again; no value in force changes", log_str("path", live->path));
}

static void on_file_changed(void *ctx)
{
    reload(ctx, false);
}

void live_reload(struct live *live)
{
    reload(live, true);
}

/* Builds the first result from the edition, with Apollo's cached values if they can be used. */
static bool start_from_edition(struct live *live, struct error *err)
{
    live->first_document = document_copy(live->edition);
    live->first = config_build(live->first_document, err);
    if (!live->first)
        return false;
    const struct apollo_config *apollo = &live->first->apollo;
    if (apollo->url.count) {
        live->source = xprintf("Apollo %s/%s/%s", apollo->app_id, apollo->cluster, apollo->namespace);
        if (cache_read(live->first->sidecar.state_dir, live->source, &live->values, err) &&
            combine(live, live->first_document, live->values, &live->result, err))
            return true;
        log_warning("starting without Apollo's last values", log_str("error", err->text));
        json_decref(live->values);
        live->values = NULL;
    }
    return combine(live, live->first_document, NULL, &live->result, err);
}

struct live *live_new(struct loop *loop, const char *path, void (*on_config)(void *ctx, struct config *next),
                      void *ctx, struct error *err)
{
    struct live *live = xmalloc(sizeof *live);
    *live = (struct live){.clock = &loop->clock, .path = xstrdup(path), .on_config = on_config, .ctx = ctx};
    live->loaded_unix_ms = clock_unix_ms(live->clock);
    lookout_init(&live->lookout, live->clock, live->path, on_file_changed, live);
    lookout_take(&live->lookout);
    live->stamp = live->lookout.taken;
    live->edition = reader_load(path, err);
    if (!live->edition || !start_from_edition(live, err)) {
        live_free(live);
        return NULL;
    }
    if (live->source)
        live->apollo = apollo_new(loop, &live->first->apollo, on_release, live);
    return live;
}

struct config *live_take_first(struct live *live)
{
    struct config *config = live->result.spare;
    live->result.spare = NULL;
    return config;
}

/* Commands call no webhook and never ask Apollo, so they work on a machine that lacks those secrets. */
static void drop_unreadable_secrets(struct document *document)
{
    for (size_t i = document->count; i-- > 0;) {
        struct section *section = &document->sections[i];
        bool unreadable = false;
        for (size_t j = 0; j < section->count; j++)
            unreadable = unreadable || section->assignments[j].problem;
        if (unreadable && (section->kind == SECTION_ALERT || section->kind == SECTION_APOLLO))
            document_remove_section(document, section);
    }
}

struct config *live_load(const char *path, struct error *err)
{
    struct live *live = xcalloc(1, sizeof *live);
    struct config *config = NULL;
    live->edition = reader_load(path, err);
    if (live->edition) {
        drop_unreadable_secrets(live->edition);
        config = start_from_edition(live, err) ? live_take_first(live) : NULL;
    }
    live_free(live);
    return config;
}

void live_free(struct live *live)
{
    if (!live)
        return;
    apollo_free(live->apollo);
    lookout_clear(&live->lookout);
    result_clear(&live->result);
    document_free(live->edition);
    json_decref(live->values);
    json_decref(live->refused_values);
    config_free(live->first);
    document_free(live->first_document);
    free(live->source);
    free(live->path);
    free(live);
}

struct live_report live_report(const struct live *live)
{
    struct live_report report = {.path = live->path,
                                 .loaded_unix_ms = live->loaded_unix_ms,
                                 .reloads = live->reloads,
                                 .failures = live->failures,
                                 .error = *live->file_error.text ? live->file_error.text : NULL,
                                 .needs_restart = live->result.needs_restart,
                                 .overrides = live->result.overlay.overrides,
                                 .override_count = live->result.overlay.count};
    if (live->apollo) {
        report.apollo_state = apollo_state(live->apollo);
        report.apollo_error = apollo_error(live->apollo);
        if (!report.apollo_error)
            report.apollo_error =
                live->refused_values ? live->release_error.text : live->result.overlay.ignored;
    }
    return report;
}
