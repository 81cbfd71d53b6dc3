#include "config/list.h"

#include "config/address.h"
#include "config/space.h"

enum { MAX_LIST_WORDS = 1024 };

static const char *const place_separators[] = {",", ";", " ", "\t", "，", "；", NULL};

/* The size of the one of `marks`, which ends in NULL, that the text starts with; else 0. */
static size_t match_any(const char *text, const char *const *marks)
{
    for (; *marks; marks++) {
        if (strncmp(text, *marks, strlen(*marks)) == 0)
            return strlen(*marks);
    }
    return 0;
}

static bool split(struct word_list *list, const char *text, const char *const *separators, struct error *err)
{
    while (*text) {
        const char *end = text;
        while (*end && !match_any(end, separators))
            end++;
        struct span word = space_trim((struct span){text, (size_t)(end - text)});
        if (word.size)
            word_list_add(list, word);
        text = end + match_any(end, separators);
    }
    if (list->count > MAX_LIST_WORDS)
        return error_set(err, "the list is longer than the limit of %d", MAX_LIST_WORDS);
    return list->count || error_set(err, "the list is empty");
}

bool list_parse_addresses(struct word_list *list, const char *text, struct error *err)
{
    bool ok = split(list, text, place_separators, err);
    for (size_t i = 0; ok && i < list->count; i++) {
        struct span scheme;
        if (!address_is_valid(address_split_scheme(span_of(list->words[i]), &scheme)))
            ok = error_set(err, "write each address as host:port, such as 10.0.0.1:9876 or [fd00::1]:9092");
    }
    return ok;
}

bool list_parse_urls(struct word_list *list, const char *text, struct error *err)
{
    bool ok = split(list, text, place_separators, err);
    for (size_t i = 0; ok && i < list->count; i++) {
        ok = address_check_url(list->words[i], err);
        if (ok && strpbrk(list->words[i], "@?#"))
            ok = error_set(err, "the URL cannot have a user, a query or a fragment");
    }
    return ok;
}

static bool has_quote_or_wildcard(const char *tag)
{
    static const char *const marks[] = {"*", "＊", "\"", "'", "“", "”", "‘", "’", NULL};
    while (*tag && !match_any(tag, marks))
        tag++;
    return *tag != '\0';
}

/* A tag that is misread filters every message out, in silence. So anything doubtful is refused. */
bool list_parse_tags(struct word_list *list, const char *text, struct error *err)
{
    static const char *const separators[] = {"|", ",", ";", "，", "；", "｜", "、", NULL};
    static const char *const exact[] = {"||", NULL};
    bool is_exact = strstr(text, "||");
    bool ok = split(list, text, is_exact ? exact : separators, err);
    for (size_t i = 0; ok && i < list->count; i++) {
        const char *tag = list->words[i];
        if (has_quote_or_wildcard(tag) || (!is_exact && (strpbrk(tag, "[]") || space_within(span_of(tag)))))
            ok = error_set(
                err, "write whole tags with || between them, and no quotes or wildcards: PAID || SHIPPED");
    }
    return ok;
}
