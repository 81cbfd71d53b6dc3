#include "cli/table.h"

#include "base/memory.h"
#include "base/text.h"

#include <assert.h>
#include <stdarg.h>
#include <stdlib.h>
#include <uniwidth.h>

enum { MAX_COLUMNS = 16, GAP = 2 };

struct cell {
    char *text;
    int width;
};

struct table {
    struct {
        int width;
        bool right;
    } columns[MAX_COLUMNS];
    size_t column_count;
    struct cell *cells;
    size_t cell_count;
};

struct table *table_new(const char *headings)
{
    struct table *table = xcalloc(1, sizeof *table);
    table->column_count = 1;
    for (const char *c = headings; *c; c++)
        table->column_count += *c == '|';
    assert(table->column_count <= MAX_COLUMNS);
    bool shown = headings[strspn(headings, "|>")] != '\0';
    for (size_t i = 0; i < table->column_count; i++) {
        table->columns[i].right = *headings == '>';
        headings += *headings == '>';
        size_t size = strcspn(headings, "|");
        if (shown)
            table_text(table, size ? (struct span){headings, size} : SPAN(" "), SIZE_MAX);
        headings += size + 1;
    }
    return table;
}

void table_text(struct table *table, struct span text, size_t max_bytes)
{
    struct cell cell = {text_printable(text.size ? text : SPAN("-"), max_bytes), 0};
    cell.width = u8_strwidth((const uint8_t *)cell.text, "UTF-8");
    int *widest = &table->columns[table->cell_count % table->column_count].width;
    if (cell.width > *widest)
        *widest = cell.width;
    ARRAY_PUSH(table->cells, table->cell_count) = cell;
}

void table_cell(struct table *table, const char *format, ...)
{
    char text[2048];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(text, sizeof text, format, args);
    va_end(args);
    table_text(table, span_of(text), sizeof text - 2);
}

void table_finish(struct table *table, FILE *out, const char *indent)
{
    for (size_t i = 0; i < table->cell_count; i++) {
        const struct cell *cell = &table->cells[i];
        size_t column = i % table->column_count;
        bool last = column + 1 == table->column_count || i + 1 == table->cell_count;
        int spare = table->columns[column].width - cell->width;
        int before = table->columns[column].right ? spare : 0;
        (void)fprintf(out, "%s%*s%s%*s%s", column ? "" : indent, before, "", cell->text,
                      last ? 0 : spare - before + GAP, "", last ? "\n" : "");
        free(cell->text);
    }
    free(table->cells);
    free(table);
}
