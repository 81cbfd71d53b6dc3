#include "config/document.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

enum { MAX_NAME_BYTES = 128 };

static char *copy_or_null(const char *text)
{
    return text ? xstrdup(text) : NULL;
}

static void assignment_clear(struct assignment *assignment)
{
    free(assignment->key);
    free(assignment->text);
    free(assignment->problem);
    free(assignment->origin);
}

static void section_clear(struct section *section)
{
    for (size_t i = 0; i < section->count; i++)
        assignment_clear(&section->assignments[i]);
    free(section->assignments);
    free(section->name);
    free(section->origin);
}

struct assignment *section_find(const struct section *section, const char *key)
{
    for (size_t i = 0; section && i < section->count; i++) {
        if (strcmp(section->assignments[i].key, key) == 0)
            return &section->assignments[i];
    }
    return NULL;
}

void section_unset(struct section *section, const char *key)
{
    struct assignment *found = section_find(section, key);
    if (!found)
        return;
    assignment_clear(found);
    section->count--;
    memmove(found, found + 1, (size_t)(section->assignments + section->count - found) * sizeof *found);
}

void section_set(struct section *section, const struct assignment *assignment)
{
    struct assignment copy = {assignment->setting, xstrdup(assignment->key), xstrdup(assignment->text),
                              copy_or_null(assignment->problem), xstrdup(assignment->origin)};
    section_unset(section, copy.key);
    ARRAY_PUSH(section->assignments, section->count) = copy;
}

struct document *document_new(const char *path)
{
    struct document *document = xcalloc(1, sizeof *document);
    document->path = xstrdup(path);
    return document;
}

static struct section *append_section(struct document *document, enum section_kind kind, const char *name,
                                      const char *origin)
{
    ARRAY_PUSH(document->sections, document->count) =
        (struct section){kind, copy_or_null(name), xstrdup(origin)};
    return &document->sections[document->count - 1];
}

struct document *document_copy(const struct document *document)
{
    struct document *copy = document_new(document->path);
    copy->ends_in_line_break = document->ends_in_line_break;
    for (size_t i = 0; i < document->count; i++) {
        const struct section *from = &document->sections[i];
        struct section *to = append_section(copy, from->kind, from->name, from->origin);
        for (size_t j = 0; j < from->count; j++)
            section_set(to, &from->assignments[j]);
    }
    return copy;
}

void document_free(struct document *document)
{
    if (!document)
        return;
    for (size_t i = 0; i < document->count; i++)
        section_clear(&document->sections[i]);
    free(document->sections);
    free(document->path);
    free(document);
}

struct section *document_section(const struct document *document, enum section_kind kind, const char *name)
{
    for (size_t i = 0; i < document->count; i++) {
        struct section *section = &document->sections[i];
        if (section->kind == kind && (!section->name || (name && strcasecmp(section->name, name) == 0)))
            return section;
    }
    return NULL;
}

static bool is_name(const char *name)
{
    char *printable = text_printable(span_of(name), MAX_NAME_BYTES);
    bool ok = *name != '-' && strcmp(printable, name) == 0;
    free(printable);
    for (const unsigned char *c = (const unsigned char *)name; ok && *c; c++)
        ok = isalnum(*c) || *c >= 0x80 || strchr("_-.", *c);
    return ok;
}

static bool check_new_section(const struct document *document, enum section_kind kind, const char *name,
                              struct error *err)
{
    const struct section_type *type = &section_types[kind];
    if (!type->max_named && name)
        return error_set(err, "[%s] takes no name", type->word);
    if (type->max_named && (!name || !*name))
        return error_set(err, "the section needs a name, as in [%s orders]", type->word);
    if (name && !is_name(name))
        return error_set(err, "a section's name is up to %d bytes of letters, digits, _, - and .",
                         MAX_NAME_BYTES);
    const struct section *twin = document_section(document, kind, name);
    if (twin)
        return error_set(err, "this section is given twice; the first is at %s", twin->origin);
    size_t count = 0;
    for (size_t i = 0; i < document->count; i++)
        count += document->sections[i].kind == kind;
    if (name && count == type->max_named)
        return error_set(err, "there are more [%s] sections than the limit of %zu", type->word, count);
    return true;
}

struct section *document_add_section(struct document *document, enum section_kind kind, const char *name,
                                     const char *origin, struct error *err)
{
    return check_new_section(document, kind, name, err) ? append_section(document, kind, name, origin) : NULL;
}

void document_remove_section(struct document *document, struct section *section)
{
    section_clear(section);
    document->count--;
    memmove(section, section + 1, (size_t)(document->sections + document->count - section) * sizeof *section);
}

char *document_full_key(enum section_kind kind, const char *name, const char *key)
{
    return xprintf("%s.%s%s%s", section_types[kind].word, name ? name : "", name ? "." : "", key);
}
