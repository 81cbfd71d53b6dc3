/* Settings as written: sections of known keys, each with its text and its place. A file is read into a
 * document, other sources are laid over it, and config_build() gives the text its meaning. */
#ifndef MQS_CONFIG_DOCUMENT_H
#define MQS_CONFIG_DOCUMENT_H

#include "config/settings.h"

struct assignment {
    const struct setting *setting;
    char *key;     /* the setting's, or librdkafka.NAME in lower case */
    char *text;    /* with no quotes or comment, and with variables and files read */
    char *problem; /* why a variable or file could not be read; else NULL */
    char *origin;  /* sidecar.conf:14 */
};

struct section {
    enum section_kind kind;
    char *name; /* NULL unless the kind has names */
    char *origin;
    struct assignment *assignments;
    size_t count;
};

struct document {
    char *path;
    struct section *sections; /* in the order written */
    size_t count;
    bool ends_in_line_break; /* the file that it was loaded from */
};

struct document *document_new(const char *path);
struct document *document_copy(const struct document *document);
void document_free(struct document *document);

/* NULL if there is none. Names match in any letter case. Pointers last until the next is added or removed. */
struct section *document_section(const struct document *document, enum section_kind kind, const char *name);
struct assignment *section_find(const struct section *section, const char *key);

/* NULL if there is one already, there are too many, or the name will not do. */
struct section *document_add_section(struct document *document, enum section_kind kind, const char *name,
                                     const char *origin, struct error *err);
void document_remove_section(struct document *document, struct section *section);

/* Stores a copy, in place of any with that key. */
void section_set(struct section *section, const struct assignment *assignment);
void section_unset(struct section *section, const char *key);

/* "subscription.orders.order" or "sidecar.socket", for free(). */
char *document_full_key(enum section_kind kind, const char *name, const char *key);

/* Checks every value and every rule. On failure NULL, and err gives the place and the cause. */
struct config *config_build(const struct document *document, struct error *err);

#endif
