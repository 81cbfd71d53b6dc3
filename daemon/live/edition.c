#include "live/edition.h"

static bool has_last_setting_of(const struct document *document, const struct document *other)
{
    for (size_t i = other->count; i-- > 0;) {
        const struct section *section = &other->sections[i];
        if (section->count)
            return section_find(document_section(document, section->kind, section->name),
                                section->assignments[section->count - 1].key) != NULL;
    }
    return true;
}

bool edition_check_whole(const struct document *next, const struct document *last, bool trusted,
                         struct error *err)
{
    const char *path = next->path;
    if (last->ends_in_line_break && !next->ends_in_line_break)
        return error_set(
            err, "%s looks half written: it does not end in a line break; add one if it is whole", path);
    if (!trusted && !has_last_setting_of(next, last) && has_last_setting_of(last, next))
        return error_set(
            err, "%s looks half written: its last settings are gone; send SIGHUP if that is meant", path);
    return true;
}

static void remove_restart_settings(struct document *document)
{
    for (size_t i = document->count; i-- > 0;) {
        struct section *section = &document->sections[i];
        for (size_t j = section->count; j-- > 0;) {
            if (section->assignments[j].setting->flags & SETTING_RESTART)
                section_unset(section, section->assignments[j].key);
        }
        if (!section->count && !section->name)
            document_remove_section(document, section);
    }
}

void edition_keep_restart_settings(struct document *document, const struct document *first)
{
    remove_restart_settings(document);
    for (size_t i = 0; i < first->count; i++) {
        const struct section *from = &first->sections[i];
        for (size_t j = 0; j < from->count; j++) {
            if (!(from->assignments[j].setting->flags & SETTING_RESTART))
                continue;
            struct error unused;
            struct section *to = document_section(document, from->kind, NULL);
            section_set(to ? to : document_add_section(document, from->kind, NULL, from->origin, &unused),
                        &from->assignments[j]);
        }
    }
}
