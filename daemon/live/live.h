/* Where the running daemon's settings come from: the file, which is watched, with Apollo's values on top.
 *
 * A change builds a whole new config. One that is wrong or half written is logged and changes nothing.
 * Settings that need a restart keep their first values in every later config. The caller owns each config
 * that it is given, and may free it at any time: none is used here afterwards. */
#ifndef MQS_LIVE_LIVE_H
#define MQS_LIVE_LIVE_H

#include "base/loop.h"
#include "config/config.h"

struct live;

/* Loads the file and the values last had from Apollo. NULL if the file is wrong. It writes nothing and
 * connects to nothing before the loop turns. on_config runs from the loop or inside live_reload(), when some
 * value differs. */
struct live *live_new(struct loop *loop, const char *path, void (*on_config)(void *ctx, struct config *next),
                      void *ctx, struct error *err);

/* Call once, before the loop turns. */
struct config *live_take_first(struct live *live);

/* For SIGHUP: reads the file now, and believes it even if it has lost its last settings. */
void live_reload(struct live *live);

/* Accepts NULL. */
void live_free(struct live *live);

/* For commands: the config that a daemon would start with on this machine, less any [alert] or [apollo]
 * section whose variables or files are missing here. */
struct config *live_load(const char *path, struct error *err);

/* A value that does not come from the file. All three are printable, and secrets are hidden. */
struct live_override {
    char *setting; /* subscription.orders.order */
    char *value;
    char *source; /* "Apollo order-service/default/application" */
};

struct live_report {
    const char *path;
    int64_t loaded_unix_ms;         /* when the settings in force were put in force */
    uint64_t reloads;               /* how often they have changed */
    uint64_t failures;              /* how often a file or a release has been refused */
    const char *error;              /* why the file as it now stands is not in force; else NULL */
    struct word_list needs_restart; /* changed settings that wait for a restart: sidecar.socket */
    const struct live_override *overrides;
    size_t override_count;
    const char *apollo_state; /* NULL without [apollo]; else connecting, connected or unreachable */
    const char *apollo_error; /* why it is unreachable, or why its release is not in force; else NULL */
};

/* Borrowed until the loop next turns. */
struct live_report live_report(const struct live *live);

#endif
