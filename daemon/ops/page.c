#include "ops/page.h"

#include "base/memory.h"

/* Defines `symbol` as the file's text. The path is from where make runs. */
#define EMBED(symbol, file)                          \
    __asm__(".pushsection .rodata\n"                 \
            ".global " #symbol "\n"                  \
            ".hidden " #symbol "\n" #symbol ":\n"    \
            ".incbin \"daemon/ops/page/" file "\"\n" \
            ".byte 0\n"                              \
            ".popsection");                          \
    extern const char(symbol)[] __attribute__((visibility("hidden")))

EMBED(page_html, "index.html");
EMBED(page_style, "page.css");
EMBED(page_script, "page.js");
EMBED(page_charts, "charts.js");
EMBED(page_icon, "icon.svg");

static const struct {
    const char *path;
    const char *type;
    const char *text;
} files[] = {
    {"/", "text/html; charset=utf-8", page_html},
    {"/page.css", "text/css; charset=utf-8", page_style},
    {"/page.js", "text/javascript; charset=utf-8", page_script},
    {"/charts.js", "text/javascript; charset=utf-8", page_charts},
    {"/icon.svg", "image/svg+xml", page_icon},
};

bool page_find(const char *path, struct span *content, const char **type)
{
    for (size_t i = 0; i < ARRAY_COUNT(files); i++) {
        if (strcmp(path, files[i].path) == 0) {
            *content = span_of(files[i].text);
            *type = files[i].type;
            return true;
        }
    }
    return false;
}
