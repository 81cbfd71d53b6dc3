#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *checked(void *pointer)
{
    if (!pointer) {
        (void)fputs("mq-sidecar: out of memory\n", stderr);
        abort();
    }
    return pointer;
}

void *xmalloc(size_t bytes)
{
    return checked(malloc(bytes ? bytes : 1));
}

void *xcalloc(size_t count, size_t bytes)
{
    return checked(calloc(count ? count : 1, bytes ? bytes : 1));
}

void *xrealloc(void *pointer, size_t bytes)
{
    return checked(realloc(pointer, bytes ? bytes : 1));
}

char *xstrdup(const char *text)
{
    return checked(strdup(text));
}

char *xprintf(const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return checked(length < 0 ? NULL : text);
}

void *xgrow(void *array, size_t count, size_t item_bytes)
{
    if (count & (count - 1)) /* the capacity is the next power of two */
        return array;
    return checked(reallocarray(array, count ? count * 2 : 1, item_bytes));
}
