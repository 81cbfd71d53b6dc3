/* The archive's SQLite file; docs/commands.md gives its layout. Storing a thing twice changes nothing.
 *
 * Writes gather in a transaction. After one fails the rest do nothing, and archive_db_save() reports it. */
#ifndef MQS_CLI_POISON_ARCHIVE_DB_H
#define MQS_CLI_POISON_ARCHIVE_DB_H

#include "broker/broker.h"
#include "core/ledger.h"

struct archive_db;

/* Creates the file if need be, for its owner alone. Rows are stored under `group`, which must outlive it. */
struct archive_db *archive_db_open(const char *path, const char *group, struct error *err);

/* Discards what was not saved. Accepts NULL. */
void archive_db_close(struct archive_db *db);

/* A message of that queue of the poison topic. One that is not a poisoned copy is passed over. */
void archive_db_put_copy(struct archive_db *db, const char *queue, const struct message *copy);

/* The same, for a copy that a record has named as a repair. */
void archive_db_put_repair(struct archive_db *db, const char *queue, const struct message *copy);

/* The source message of an entry whose copy is only a stub. */
void archive_db_put_source(struct archive_db *db, struct place origin, const struct message *message);

/* An entry as a record of the page at page_offset has left it. */
void archive_db_put_record(struct archive_db *db, struct place origin, const struct entry *entry,
                           const State__Page *page, int64_t page_offset, const State__Record *record);

/* Where to go on reading a queue; 0 if it has not been read. */
int64_t archive_db_position(struct archive_db *db, struct place place);
void archive_db_put_position(struct archive_db *db, struct place place, int64_t offset);

/* Makes all that was put durable. */
bool archive_db_save(struct archive_db *db, struct error *err);

/* How many messages of the group it has, and how many of those are open. */
void archive_db_count(struct archive_db *db, int64_t *total, int64_t *open);

#endif
