#include "config/reader.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/spelling.h"
#include "base/text.h"
#include "config/space.h"
#include "config/value.h"
#include "config/written.h"

#include <ctype.h>
#include <ini.h>
#include <stdlib.h>
#include <strings.h>

enum { MAX_FILE_BYTES = 1 << 20, MAX_LINE_BYTES = 64 * 1024, MAX_KEY_BYTES = 100, MAX_SECTION_LINES = 256 };

#define FILE_SUFFIX "_file"

struct reader {
    struct document *document;
    struct span rest;
    int line;
    char *origin; /* of the line being read */
    bool state_dir_only, in_sidecar;
    bool failed;
    struct error *err;
};

/* Not left to inih, which cuts a heading at 49 bytes and never reports an empty or repeated section. */
static bool read_heading(struct reader *reader, struct span line)
{
    const char *close = memchr(line.data, ']', line.size);
    struct span after =
        close ? space_trim((struct span){close + 1, (size_t)(line.data + line.size - close - 1)}) : line;
    if (!close || (after.size && *after.data != '#' && *after.data != ';'))
        return error_set(reader->err, "write a heading alone on its line, as in [subscription orders]");
    char *word =
        text_printable(space_trim((struct span){line.data + 1, (size_t)(close - line.data - 1)}), 256);
    char *name = word + strcspn(word, " .:\\");
    if (*name) {
        bool is_tab = strncmp(name, "\\t", 2) == 0;
        *name = '\0';
        name += 1 + is_tab;
        name += strspn(name, " \"'");
        name[strcspn(name, "\"'")] = '\0';
    }
    const char *words[SECTION_COUNT + 1] = {0};
    for (size_t i = 0; i < SECTION_COUNT; i++)
        words[i] = section_types[i].word;
    int kind = 0;
    bool ok = value_choice(word, words, &kind, reader->err) ||
              error_wrap(reader->err, "there is no section [%s]", word);
    ok = ok && document_add_section(reader->document, (enum section_kind)kind, *name ? name : NULL,
                                    reader->origin, reader->err);
    free(word);
    return ok;
}

/* Finds the setting, and turns `key` into its usual spelling. */
static const struct setting *find_setting(enum section_kind kind, char *key, bool *from_file)
{
    size_t size = strlen(key);
    size_t stem = size > strlen(FILE_SUFFIX) ? size - strlen(FILE_SUFFIX) : 0;
    *from_file = stem && spelling_same(key + stem, FILE_SUFFIX);
    if (*from_file)
        key[stem] = '\0';
    const struct setting *setting = settings_find(kind, key);
    if (*from_file && !(setting && settings_is_secret(setting, key))) {
        key[stem] = '_';
        *from_file = false;
        setting = settings_find(kind, key);
    }
    for (size_t i = 0; setting && key[i]; i++)
        key[i] = (char)(setting->type == TYPE_PASSED ? tolower((unsigned char)key[i]) : setting->key[i]);
    return setting;
}

static bool read_assignment(struct reader *reader, struct section *section, char *key, const char *written)
{
    bool from_file = false;
    const struct setting *setting = find_setting(section->kind, key, &from_file);
    if (!setting)
        return settings_explain_unknown(section->kind, key, reader->err);
    const struct assignment *twin = section_find(section, key);
    if (twin)
        return error_set(reader->err, "%s is given twice; the first is at %s", key, twin->origin);
    if (section->count == MAX_SECTION_LINES)
        return error_set(reader->err, "the section has more than the limit of %d settings",
                         MAX_SECTION_LINES);
    bool secret = !from_file && settings_is_secret(setting, key);
    struct span value = {0};
    if (!written_value(setting, secret, written, &value, reader->err))
        return error_wrap(reader->err, "%s", key);

    struct error problem;
    char *text = written_expand(value, secret, &problem);
    if (text && *text && from_file) {
        char *path = text;
        text = written_read_secret(path, &problem);
        free(path);
    }
    section_set(section, &(struct assignment){setting, key, text ? text : "", text ? NULL : problem.text,
                                              reader->origin});
    free(text);
    return true;
}

static int on_assignment(void *ctx, const char *unused_section, const char *name, const char *written)
{
    struct reader *reader = ctx;
    struct document *document = reader->document;
    char *key = text_printable(space_trim(span_of(name)), MAX_KEY_BYTES);
    /* Not a key, then, but a line that lacks its =. It may hold a secret, so it is not quoted. */
    bool is_key = *key && !strpbrk(key, " \\") && !strstr(key, "＝") && !strstr(key, "：");
    if (is_key && !document->count)
        reader->failed = !error_set(reader->err, "%s comes before any heading, such as [sidecar]", key);
    else if (is_key)
        reader->failed = !read_assignment(reader, &document->sections[document->count - 1], key, written);
    free(key);
    return is_key && !reader->failed;
}

static struct span take_line(struct reader *reader)
{
    struct span rest = reader->rest;
    size_t size = 0;
    while (size < rest.size && rest.data[size] != '\n' && rest.data[size] != '\r')
        size++;
    size_t end =
        span_starts((struct span){rest.data + size, rest.size - size}, SPAN("\r\n")) ? 2 : size < rest.size;
    reader->rest = (struct span){rest.data + size + end, rest.size - size - end};
    free(reader->origin);
    reader->origin = xprintf("%s:%d", reader->document->path, ++reader->line);
    return space_trim((struct span){rest.data, size});
}

/* Whether a reader of state_dir alone wants this line. A heading that is not understood ends [sidecar]. */
static bool bears_on_state_dir(struct reader *reader, struct span line)
{
    bool is_heading = span_starts(line, SPAN("["));
    struct span text = space_trim((struct span){line.data + is_heading, line.size - is_heading});
    const char *wanted = is_heading ? section_types[SECTION_SIDECAR].word : "state";
    bool matches = text.size >= strlen(wanted) && strncasecmp(text.data, wanted, strlen(wanted)) == 0;
    if (is_heading)
        reader->in_sidecar = matches;
    return matches && reader->in_sidecar;
}

static char *on_line_wanted(char *out, int room, void *ctx)
{
    struct reader *reader = ctx;
    if (reader->failed || !reader->rest.size)
        return NULL;
    struct span line = take_line(reader);
    *out = '\0';
    if (memchr(line.data, '\0', line.size)) {
        reader->failed = !error_set(reader->err, "the file is UTF-16 or not text; save it as UTF-8");
    } else if (reader->state_dir_only && !bears_on_state_dir(reader, line)) {
        return out;
    } else if (line.size > MAX_LINE_BYTES || line.size >= (size_t)room) {
        reader->failed =
            !error_set(reader->err, "the line is longer than the limit of %d bytes", MAX_LINE_BYTES);
    } else if (span_starts(line, SPAN("["))) {
        reader->failed = !read_heading(reader, line);
    } else {
        memcpy(out, line.data, line.size);
        out[line.size] = '\0';
    }
    return out;
}

/* By default inih cuts long lines, drops what follows " ;" and joins an indented line to the one before. */
static void set_up_inih(void)
{
    ini_use_stack = false;
    ini_initial_alloc = ini_max_line = MAX_LINE_BYTES + 3;
    ini_allow_inline_comments = false;
    ini_allow_multiline = false;
    ini_stop_on_first_error = true;
}

static struct document *parse(const char *path, struct span text, bool state_dir_only, struct error *err)
{
    struct reader reader = {
        .document = document_new(path), .rest = text, .state_dir_only = state_dir_only, .err = err};
    set_up_inih();
    if (ini_parse_stream(on_line_wanted, &reader, on_assignment, &reader) != 0 && !reader.failed)
        reader.failed = !error_set(err, "expected name = value, a [heading] or a # comment");
    if (reader.failed) {
        error_wrap(err, "%s", reader.origin);
        document_free(reader.document);
        reader.document = NULL;
    }
    free(reader.origin);
    return reader.document;
}

struct document *reader_parse(const char *path, struct span text, struct error *err)
{
    return parse(path, text, false, err);
}

static struct document *load(const char *path, bool state_dir_only, struct error *err)
{
    size_t size = 0;
    char *text = file_read(path, MAX_FILE_BYTES, &size, err);
    struct document *document = text ? parse(path, (struct span){text, size}, state_dir_only, err) : NULL;
    if (document)
        document->ends_in_line_break = size && (text[size - 1] == '\n' || text[size - 1] == '\r');
    free(text);
    return document;
}

struct document *reader_load(const char *path, struct error *err)
{
    return load(path, false, err);
}

struct document *reader_load_state_dir(const char *path, struct error *err)
{
    return load(path, true, err);
}
