/* Columns for a terminal, aligned by how wide their text shows. Every cell is escaped here, so text from
 * outside can be passed as it is. Cells fill rows from left to right. */
#ifndef MQS_CLI_TABLE_H
#define MQS_CLI_TABLE_H

#include "base/span.h"

#include <stdio.h>

struct table;

/* `headings` is like "QUEUE|>LAG|WHY", where > aligns a column to the right. If all are empty, as in "|",
 * there is no heading line. */
struct table *table_new(const char *headings);

/* An empty cell shows as "-". Text past max_bytes is cut, and ends in "...". */
void table_text(struct table *table, struct span text, size_t max_bytes);
__attribute__((format(printf, 2, 3))) void table_cell(struct table *table, const char *format, ...);

/* Prints the table with `indent` before each line, and frees it. */
void table_finish(struct table *table, FILE *out, const char *indent);

#endif
