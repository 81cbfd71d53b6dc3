/* Allocation with one policy: running out of memory ends the process. Nothing uncommitted is lost by that. */
#ifndef MQS_BASE_MEMORY_H
#define MQS_BASE_MEMORY_H

#include <stddef.h>

#define ARRAY_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer) - offsetof(type, member)))

/* None of these returns NULL. Release the result with free(). */
__attribute__((returns_nonnull)) void *xmalloc(size_t bytes);
__attribute__((returns_nonnull)) void *xcalloc(size_t count, size_t bytes);
__attribute__((returns_nonnull)) void *xrealloc(void *pointer, size_t bytes);
__attribute__((returns_nonnull)) char *xstrdup(const char *text);
__attribute__((returns_nonnull, format(printf, 1, 2))) char *xprintf(const char *format, ...);

/* Makes room for item number `count` in an array that only ever grows through this call. */
__attribute__((returns_nonnull)) void *xgrow(void *array, size_t count, size_t item_bytes);

/* Appends to such an array: ARRAY_PUSH(list, count) = value. */
#define ARRAY_PUSH(array, count) (*((array) = xgrow(array, count, sizeof *(array)), &(array)[(count)++]))

#endif
