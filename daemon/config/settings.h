/* The one table of settings. Parsing, checking, reloading, `settings` and the reference page all read it. */
#ifndef MQS_CONFIG_SETTINGS_H
#define MQS_CONFIG_SETTINGS_H

#include "config/config.h"

enum section_kind {
    SECTION_SIDECAR,
    SECTION_BROKER,
    SECTION_SUBSCRIPTION,
    SECTION_ALERT,
    SECTION_APOLLO,
    SECTION_COUNT
};

/* The comments give the field's C type. */
enum setting_type {
    TYPE_TEXT,      /* char * */
    TYPE_FILTER,    /* char *: SQL, in which quotes hide a # or ; */
    TYPE_URL,       /* char * */
    TYPE_LISTEN,    /* char *: host:port */
    TYPE_SWITCH,    /* bool */
    TYPE_CHOICE,    /* an enum */
    TYPE_COUNT,     /* int64_t */
    TYPE_DURATION,  /* int64_t */
    TYPE_SIZE,      /* int64_t */
    TYPE_PERCENT,   /* int64_t */
    TYPE_MODE,      /* int64_t: octal */
    TYPE_ADDRESSES, /* struct word_list */
    TYPE_URLS,      /* struct word_list */
    TYPE_TAGS,      /* struct word_list */
    TYPE_KEY,       /* struct key_source */
    TYPE_POSITION,  /* struct position */
    TYPE_PASSED,    /* librdkafka.NAME: the broker's two lists */
};

enum setting_flag {
    SETTING_REQUIRED = 1 << 0,
    SETTING_SECRET = 1 << 1,  /* never shown; KEY_file names a file that holds it */
    SETTING_RESTART = 1 << 2, /* a reload does not apply it */
    SETTING_SOURCE = 1 << 3,  /* a reload that changes it makes the subscription leave and join again */
};

enum { FOR_ROCKETMQ = 1 << BROKER_ROCKETMQ, FOR_KAFKA = 1 << BROKER_KAFKA, FOR_MEMORY = 1 << BROKER_MEMORY };

struct setting {
    const char *key; /* NULL ends a section's table */
    enum setting_type type;
    size_t offset;
    const char *fallback;  /* the default, as it would be written; NULL if there is none or it is derived */
    const char *derived;   /* a default that depends on other settings, in words */
    const char *zero_word; /* auto, never or off: stored as 0 or NULL */
    int64_t min, max;      /* of numbers */
    const char *const *choices; /* in the enum's order, then NULL */
    unsigned flags;
    unsigned brokers; /* FOR_ bits; 0 means all */
    const char *help; /* Markdown */
};

struct section_type {
    const char *word;
    size_t max_named; /* how many [word NAME] sections there may be; 0 for the one [word] */
    const struct setting *settings;
};

extern const struct section_type section_types[SECTION_COUNT];

/* The words for these enums, then NULL. */
extern const char *const settings_broker_kinds[];
extern const char *const settings_orders[];
extern const char *const settings_after_poisons[];

#define SETTINGS_PASSED_PREFIX "librdkafka."
/* Stands for a secret wherever values are shown. */
#define SETTINGS_HIDDEN "(hidden)"

/* By a key in any letter case; NULL if there is none. */
const struct setting *settings_find(enum section_kind kind, const char *key);

/* Says that there is no such key, and what was probably meant. Returns false. */
bool settings_explain_unknown(enum section_kind kind, const char *key, struct error *err);

/* Whether the value under this key must not be shown. */
bool settings_is_secret(const struct setting *setting, const char *key);

bool settings_applies(const struct setting *setting, enum broker_kind kind);

#endif
