/* The frames between a command and the memory broker: whatever is accepted can be written and read again. */
#include "broker/memory/wire.h"

#include <event2/buffer.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct evbuffer *bytes = evbuffer_new();
    uint64_t number = size;
    bool broken = false;
    evbuffer_add(bytes, &number, sizeof number);
    evbuffer_add(bytes, data, size);
    struct memory_call *call = memory_wire_take(bytes, &number, &broken);
    if (call) {
        memory_wire_put(bytes, call, number);
        struct memory_call *again = memory_wire_take(bytes, &number, &broken);
        if (!again || again->record_count != call->record_count)
            abort();
        memory_call_free(again);
        memory_call_free(call);
    }
    evbuffer_free(bytes);
    return 0;
}
