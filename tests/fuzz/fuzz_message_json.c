/* A line of `send --file`. Whatever is accepted must print as a line that is accepted too, with the same
 * body. */
#include "cli/message_json.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct message_line first, second;
    struct error err;
    if (!message_json_parse((struct span){(const char *)data, size}, &first, &err))
        return 0;
    json_t *object = json_object();
    message_json_add(object, first.message);
    char *text = json_dumps(object, JSON_COMPACT);
    if (!message_json_parse(span_of(text), &second, &err) ||
        !span_equal(first.message->body, second.message->body))
        abort();
    free(second.message);
    free(text);
    json_decref(object);
    free(first.message);
    free(first.queue);
    return 0;
}
