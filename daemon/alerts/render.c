#include "alerts/render.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

enum { JSON_FORMAT_VERSION = 1, JSON_TEXT_BYTES = 4000, MAX_EXAMPLES_PER_KIND = 3 };

static void add_line(struct word_list *lines, char *line)
{
    ARRAY_PUSH(lines->words, lines->count) = line;
}

static void add_field(struct word_list *lines, const char *name, const char *value)
{
    if (value && *value)
        add_line(lines, xprintf("%s: %s", name, value));
}

static void add_item(struct word_list *lines, const struct item *item, const struct sender *sender,
                     bool brief)
{
    const struct item_kind *kind = &item_kinds[item->kind];
    char time[TEXT_TIME_BYTES];
    add_line(lines, xprintf("\n[%s] %s: %s%s%s", kind->mood == ITEM_FAULT ? "ALERT" : "OK", kind->title,
                            item->subscription, *item->queue ? ", queue " : "", item->queue));
    add_field(lines, "id", item->id);
    if (brief)
        return;
    add_field(lines, "key", item->key);
    add_field(lines, "tag", item->tag);
    add_field(lines, "reason", item->reason);
    add_field(lines, *item->id && kind->mood == ITEM_FAULT ? "error" : "detail", item->detail);
    add_field(lines, "trace id", item->trace_id);
    if (item->held || (*item->id && kind->mood == ITEM_FAULT))
        add_line(lines, xprintf("held: %zu", item->held));
    add_field(lines, item->kind == ITEM_REMINDER ? "since" : "time", text_time(time, item->unix_ms));
    char *command = item_command(item, sender->config_path);
    if (command)
        add_line(lines, command);
}

static char *compose(const struct digest *digest, const struct sender *sender, size_t per_kind, bool brief)
{
    struct word_list lines = {0};
    add_line(&lines, xprintf("mq-sidecar on %s", sender->host));
    for (int kind = 0; digest_total(digest) > 1 && kind < ITEM_KINDS; kind++) {
        if (digest->counts[kind])
            add_line(&lines, xprintf("%" PRIu64 " x %s", digest->counts[kind], item_kinds[kind].title));
    }
    size_t seen[ITEM_KINDS] = {0};
    for (size_t i = 0; i < digest->item_count; i++) {
        const struct item *item = digest->items[i];
        size_t before = seen[item->kind]++;
        size_t after = digest->kept[item->kind] - before - 1;
        if ((item_kinds[item->kind].subject == ITEM_OF_STATE ? after : before) < per_kind)
            add_item(&lines, item, sender, brief);
    }
    char *text = word_list_join(&lines, "\n");
    word_list_clear(&lines);
    return text;
}

static struct span replacement(const char *text, const char *c, enum markup markup)
{
    bool entities = markup == MARKUP_ENTITIES;
    if (*c == '@' && (c == text || !isalnum((unsigned char)c[-1])))
        return SPAN("＠");
    if (*c == '<')
        return entities ? SPAN("&lt;") : SPAN("＜");
    if (entities && (*c == '>' || *c == '&'))
        return *c == '>' ? SPAN("&gt;") : SPAN("&amp;");
    return (struct span){c, 1};
}

/* Takes `text`. */
static char *disarm(char *text, enum markup markup)
{
    if (markup == MARKUP_NONE)
        return text;
    char *safe = xcalloc(strlen(text) + 1, strlen("&amp;"));
    char *end = safe;
    for (const char *c = text; *c; c++)
        span_put(&end, replacement(text, c, markup));
    free(text);
    return safe;
}

char *render_text(const struct digest *digest, const struct sender *sender, enum markup markup,
                  size_t max_bytes)
{
    static const struct {
        size_t per_kind;
        bool brief;
    } forms[] = {{MAX_EXAMPLES_PER_KIND, false}, {2, false}, {1, false}, {1, true}, {0, true}};
    char *text = NULL;
    for (size_t i = 0; i < ARRAY_COUNT(forms) && (!text || strlen(text) > max_bytes); i++) {
        free(text);
        text = disarm(compose(digest, sender, forms[i].per_kind, forms[i].brief), markup);
    }
    return text;
}

static const char *or_null(const char *text)
{
    return *text ? text : NULL;
}

static json_t *item_json(const struct item *item, const struct sender *sender)
{
    char time[TEXT_TIME_BYTES];
    char *command = item_command(item, sender->config_path);
    json_t *json =
        json_pack("{s:s, s:b, s:s, s:s, s:s?, s:s?, s:s?, s:s?, s:s?, s:s?, s:s?, s:I, s:s?}", "kind",
                  item_kinds[item->kind].name, "recovery", item_kinds[item->kind].mood == ITEM_RECOVERY,
                  "time", text_time(time, item->unix_ms), "subscription", item->subscription, "queue",
                  or_null(item->queue), "id", or_null(item->id), "key", or_null(item->key), "tag",
                  or_null(item->tag), "reason", or_null(item->reason), "detail", or_null(item->detail),
                  "trace_id", or_null(item->trace_id), "held", (json_int_t)item->held, "command", command);
    free(command);
    return json;
}

json_t *render_json(const struct digest *digest, const struct sender *sender)
{
    json_t *counts = json_object();
    for (int kind = 0; kind < ITEM_KINDS; kind++) {
        if (digest->counts[kind])
            json_object_set_new(counts, item_kinds[kind].name,
                                json_integer((json_int_t)digest->counts[kind]));
    }
    json_t *alerts = json_array();
    for (size_t i = 0; i < digest->item_count; i++)
        json_array_append_new(alerts, item_json(digest->items[i], sender));
    char *text = render_text(digest, sender, MARKUP_NONE, JSON_TEXT_BYTES);
    json_t *json =
        json_pack("{s:i, s:s, s:s, s:o, s:o, s:s}", "version", JSON_FORMAT_VERSION, "host", sender->host,
                  "client_id", sender->client_id, "counts", counts, "alerts", alerts, "summary", text);
    free(text);
    return json;
}
