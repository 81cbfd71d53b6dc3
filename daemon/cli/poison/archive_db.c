#include "cli/poison/archive_db.h"

#include "base/memory.h"
#include "base/text.h"
#include "cli/message_json.h"
#include "core/copy.h"

#include <sqlite3.h>
#include <stdlib.h>
#include <sys/stat.h>

#define ARCHIVE_VERSION 1
#define QUOTED(token) #token
#define TEXT_OF(macro) QUOTED(macro)

enum { BUSY_TIMEOUT_MS = 30000 };

static const char schema[] =
    "BEGIN IMMEDIATE;"
    "CREATE TABLE IF NOT EXISTS poison_message (\n"
    "  id TEXT NOT NULL, consumer_group TEXT NOT NULL, origin_topic TEXT, origin_queue TEXT NOT NULL,\n"
    "  origin_offset INTEGER NOT NULL, order_key TEXT, tag TEXT, reason TEXT, error TEXT, attempts INTEGER,\n"
    "  poisoned_at TEXT, verdict TEXT, closed_at TEXT, asked_by TEXT, note TEXT, state_offset INTEGER,\n"
    "  born_at TEXT, properties TEXT, body BLOB, repaired_body BLOB,\n"
    "  UNIQUE (id, origin_offset, origin_queue, consumer_group));"
    "CREATE TABLE IF NOT EXISTS archive_position (\n"
    "  consumer_group TEXT NOT NULL, topic TEXT NOT NULL, queue TEXT NOT NULL,"
    " next_offset INTEGER NOT NULL,\n"
    "  PRIMARY KEY (consumer_group, topic, queue));"
    "PRAGMA user_version = " TEXT_OF(ARCHIVE_VERSION) "; COMMIT";

#define INSERT "INSERT INTO poison_message (consumer_group, origin_topic, origin_queue, origin_offset, id, "
#define OR_UPDATE " ON CONFLICT (id, origin_offset, origin_queue, consumer_group) DO UPDATE SET "
#define CONTENT "born_at = excluded.born_at, properties = excluded.properties, body = excluded.body"

enum statement {
    PUT_COPY,
    PUT_SOURCE,
    PUT_REPAIR,
    PUT_RECORD,
    GET_POSITION,
    PUT_POSITION,
    COUNT_ROWS,
    STATEMENT_COUNT
};

/* The first value of each is the group. */
static const char *const statements[STATEMENT_COUNT] = {
    /* The first copy is the original. */
    [PUT_COPY] = INSERT "born_at, properties, body, tag, order_key, reason, error, poisoned_at) "
                        "VALUES (?,?,?,?,?, ?,?,?,?,?,?,?,?)" OR_UPDATE CONTENT " WHERE body IS NULL",
    [PUT_SOURCE] = INSERT "born_at, properties, body) VALUES (?,?,?,?,?, ?,?,?)" OR_UPDATE CONTENT,
    [PUT_REPAIR] =
        INSERT "repaired_body) VALUES (?,?,?,?,?, ?)" OR_UPDATE "repaired_body = excluded.repaired_body",
    /* Pages are read again from the oldest open entry on, and must not turn a later verdict back. */
    [PUT_RECORD] = INSERT
    "order_key, tag, reason, error, attempts, poisoned_at, verdict, closed_at, asked_by, note, "
    "state_offset) VALUES (?,?,?,?,?, ?,?,?,?,?,?,?,?,?,?,?)" OR_UPDATE
    "tag = excluded.tag, reason = excluded.reason, error = excluded.error, attempts = excluded.attempts, "
    "poisoned_at = excluded.poisoned_at, verdict = excluded.verdict, "
    "closed_at = iif(verdict = excluded.verdict, closed_at, excluded.closed_at), "
    "asked_by = ifnull(excluded.asked_by, asked_by), note = ifnull(excluded.note, note), "
    "state_offset = excluded.state_offset "
    "WHERE excluded.state_offset >= ifnull(state_offset, 0)",
    [GET_POSITION] =
        "SELECT next_offset FROM archive_position WHERE consumer_group = ? AND topic = ? AND queue = ?",
    [PUT_POSITION] = "REPLACE INTO archive_position VALUES (?,?,?,?)",
    [COUNT_ROWS] = "SELECT count(*), sum(verdict = 'open') FROM poison_message WHERE consumer_group = ?",
};

struct archive_db {
    sqlite3 *sqlite;
    const char *path, *group;
    sqlite3_stmt *prepared[STATEMENT_COUNT];
    sqlite3_stmt *current;
    int bound;
    bool failed;
    struct error err;
};

static bool check(struct archive_db *db, int code)
{
    if (!db->failed && code != SQLITE_OK && code != SQLITE_ROW && code != SQLITE_DONE) {
        db->failed = true;
        error_set(&db->err, "%s: %s", db->path, sqlite3_errmsg(db->sqlite));
    }
    return !db->failed;
}

static bool execute(struct archive_db *db, const char *sql)
{
    return !db->failed && check(db, sqlite3_exec(db->sqlite, sql, NULL, NULL, NULL));
}

static int read_version(struct archive_db *db)
{
    sqlite3_stmt *query = NULL;
    bool ok = check(db, sqlite3_prepare_v2(db->sqlite, "PRAGMA user_version", -1, &query, NULL)) &&
              check(db, sqlite3_step(query));
    int version = ok ? sqlite3_column_int(query, 0) : 0;
    sqlite3_finalize(query);
    return version;
}

struct archive_db *archive_db_open(const char *path, const char *group, struct error *err)
{
    struct archive_db *db = xmalloc(sizeof *db);
    *db = (struct archive_db){.path = path, .group = group};
    mode_t mask = umask(0077); /* it holds message bodies */
    int code = sqlite3_open(path, &db->sqlite);
    umask(mask);
    check(db, code);
    sqlite3_busy_timeout(db->sqlite, BUSY_TIMEOUT_MS);
    int version = read_version(db);
    if (version && version != ARCHIVE_VERSION) {
        db->failed = true;
        error_set(&db->err, "%s has format %d, and this mq-sidecar writes format %d", path, version,
                  ARCHIVE_VERSION);
    }
    execute(db, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -32768");
    if (!version)
        execute(db, schema);
    for (size_t i = 0; i < STATEMENT_COUNT && !db->failed; i++)
        check(db, sqlite3_prepare_v2(db->sqlite, statements[i], -1, &db->prepared[i], NULL));
    if (!db->failed)
        return db;
    *err = db->err;
    archive_db_close(db);
    return NULL;
}

void archive_db_close(struct archive_db *db)
{
    if (!db)
        return;
    for (size_t i = 0; i < STATEMENT_COUNT; i++)
        sqlite3_finalize(db->prepared[i]);
    sqlite3_close(db->sqlite);
    free(db);
}

static void bind_blob(struct archive_db *db, struct span bytes)
{
    check(db, sqlite3_bind_blob64(db->current, ++db->bound, bytes.size ? bytes.data : "", bytes.size,
                                  SQLITE_STATIC));
}

/* Empty text is NULL, and what is not text is a blob. */
static void bind_text(struct archive_db *db, struct span text)
{
    if (text_is_utf8(text))
        check(db, sqlite3_bind_text(db->current, ++db->bound, text.size ? text.data : NULL, (int)text.size,
                                    SQLITE_STATIC));
    else
        bind_blob(db, text);
}

static void bind_int(struct archive_db *db, int64_t value)
{
    check(db, sqlite3_bind_int64(db->current, ++db->bound, value));
}

static void bind_time(struct archive_db *db, int64_t unix_ms)
{
    char text[TEXT_TIME_BYTES];
    check(db, sqlite3_bind_text(db->current, ++db->bound, unix_ms ? text_time(text, unix_ms) : NULL, -1,
                                SQLITE_TRANSIENT)); // NOLINT(performance-no-int-to-ptr)
}

static void start(struct archive_db *db, enum statement which)
{
    db->current = db->prepared[which];
    db->bound = 0;
    if (!sqlite3_stmt_readonly(db->current) && sqlite3_get_autocommit(db->sqlite))
        execute(db, "BEGIN IMMEDIATE");
    bind_text(db, span_of(db->group));
}

static void start_at(struct archive_db *db, enum statement which, struct place place)
{
    start(db, which);
    bind_text(db, span_of(place.topic));
    bind_text(db, span_of(place.queue));
}

static void start_copy(struct archive_db *db, enum statement which, const char *queue,
                       const struct message *copy)
{
    start(db, which);
    bind_text(db, message_property(copy, SPAN("origin_topic")));
    bind_text(db, span_of(queue));
}

/* Runs the statement. `numbers` takes the columns of its first row, if it has one. */
static void finish(struct archive_db *db, int64_t *numbers)
{
    int code = db->failed ? SQLITE_DONE : sqlite3_step(db->current);
    check(db, code);
    for (int i = 0; numbers && code == SQLITE_ROW && i < sqlite3_column_count(db->current); i++)
        numbers[i] = sqlite3_column_int64(db->current, i);
    sqlite3_reset(db->current);
}

static void bind_identity(struct archive_db *db, int64_t offset, struct span id)
{
    bind_int(db, offset);
    bind_text(db, id.size ? id : SPAN("-"));
}

/* Returns text that must last until the statement has run, for free(). */
static char *bind_content(struct archive_db *db, const struct message *message)
{
    json_t *object = message_json_properties(message);
    char *properties = json_dumps(object, JSON_COMPACT);
    json_decref(object);
    bind_identity(db, message->offset, message->id);
    bind_time(db, message->born_unix_ms);
    bind_text(db, span_of(properties));
    bind_blob(db, message->body);
    return properties;
}

void archive_db_put_copy(struct archive_db *db, const char *queue, const struct message *copy)
{
    struct message *original = copy_restore(copy);
    if (!original)
        return;
    start_copy(db, PUT_COPY, queue, copy);
    char *properties = bind_content(db, original);
    bind_text(db, original->tag);
    bind_text(db, message_property(copy, SPAN("poison_key")));
    bind_text(db, message_property(copy, SPAN("poison_reason")));
    bind_text(db, message_property(copy, SPAN("poison_detail")));
    bind_time(db, copy->stored_unix_ms);
    finish(db, NULL);
    free(properties);
    free(original);
}

void archive_db_put_source(struct archive_db *db, struct place origin, const struct message *message)
{
    start_at(db, PUT_SOURCE, origin);
    char *properties = bind_content(db, message);
    finish(db, NULL);
    free(properties);
}

void archive_db_put_repair(struct archive_db *db, const char *queue, const struct message *copy)
{
    int64_t offset;
    struct span id;
    if (!copy_origin(copy, &offset, &id))
        return;
    start_copy(db, PUT_REPAIR, queue, copy);
    bind_identity(db, offset, id);
    bind_blob(db, copy->body);
    finish(db, NULL);
}

void archive_db_put_record(struct archive_db *db, struct place origin, const struct entry *entry,
                           const State__Page *page, int64_t page_offset, const State__Record *record)
{
    bool asked = record->kind == STATE__RECORD__KIND__DROP || record->kind == STATE__RECORD__KIND__REPLAY;
    start_at(db, PUT_RECORD, origin);
    bind_identity(db, entry->offset, entry_id(entry));
    bind_text(db, entry_key(entry));
    bind_text(db, entry_tag(entry));
    bind_text(db, span_of(reason_names[entry->reason]));
    bind_text(db, span_of(entry->detail));
    bind_int(db, entry->attempts);
    bind_time(db, entry->opened_unix_ms);
    bind_text(db, span_of(verdict_names[entry->verdict]));
    bind_time(db, entry->verdict ? page->unix_ms : 0);
    bind_text(db, span_of(asked ? page->writer : NULL));
    bind_text(db, (struct span){(const char *)record->detail.data, asked ? record->detail.len : 0});
    bind_int(db, page_offset);
    finish(db, NULL);
}

int64_t archive_db_position(struct archive_db *db, struct place place)
{
    int64_t offset = 0;
    start_at(db, GET_POSITION, place);
    finish(db, &offset);
    return offset;
}

void archive_db_put_position(struct archive_db *db, struct place place, int64_t offset)
{
    start_at(db, PUT_POSITION, place);
    bind_int(db, offset);
    finish(db, NULL);
}

bool archive_db_save(struct archive_db *db, struct error *err)
{
    if (!sqlite3_get_autocommit(db->sqlite))
        execute(db, "COMMIT");
    if (db->failed)
        *err = db->err;
    return !db->failed;
}

void archive_db_count(struct archive_db *db, int64_t *total, int64_t *open)
{
    int64_t numbers[2] = {0};
    start(db, COUNT_ROWS);
    finish(db, numbers);
    *total = numbers[0];
    *open = numbers[1];
}
