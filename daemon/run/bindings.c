#include "run/bindings.h"

#include "base/file.h"
#include "base/memory.h"

#include <jansson.h>
#include <stdlib.h>

enum { FORMAT_VERSION = 1 };

#define PATH_FORMAT "%s/subscriptions.json"
#define BINDING_FORMAT "{ssssss}"

/* Returns a new reference to the object that has each subscription's binding under its name. */
static json_t *load_subscriptions(const char *state_dir)
{
    char *path = xprintf(PATH_FORMAT, state_dir);
    json_t *stored = json_load_file(path, 0, nullptr);
    json_t *subscriptions = json_object_get(stored, "subscriptions");
    bool is_valid = json_integer_value(json_object_get(stored, "version")) == FORMAT_VERSION &&
                    json_is_object(subscriptions);
    subscriptions = is_valid ? json_incref(subscriptions) : json_object();
    json_decref(stored);
    free(path);
    return subscriptions;
}

struct source_binding bindings_load(const char *state_dir, const char *subscription)
{
    json_t *subscriptions = load_subscriptions(state_dir);
    struct source_binding binding = {};
    const char *group = nullptr;
    const char *topic = nullptr;
    const char *state_topic = nullptr;
    if (json_unpack(json_object_get(subscriptions, subscription), BINDING_FORMAT, "group", &group, "topic",
                    &topic, "state_topic", &state_topic) == 0)
        binding = (struct source_binding){xstrdup(group), xstrdup(topic), xstrdup(state_topic)};
    json_decref(subscriptions);
    return binding;
}

void bindings_save(const char *state_dir, const char *subscription, const struct source_binding *binding)
{
    json_t *subscriptions = load_subscriptions(state_dir);
    json_t *value = json_pack(BINDING_FORMAT, "group", binding->group, "topic", binding->topic, "state_topic",
                              binding->state_topic);
    if (!json_equal(value, json_object_get(subscriptions, subscription))) {
        json_object_set(subscriptions, subscription, value);
        json_t *stored = json_pack("{sisO}", "version", FORMAT_VERSION, "subscriptions", subscriptions);
        char *text = json_dumps(stored, 0);
        char *path = xprintf(PATH_FORMAT, state_dir);
        struct error err;
        if (!file_write(path, span_of(text), &err))
            log_warning("a change of group will not be noticed after a restart",
                        log_str("subscription", subscription), log_str("cause", err.text));
        free(path);
        free(text);
        json_decref(stored);
    }
    json_decref(value);
    json_decref(subscriptions);
}
