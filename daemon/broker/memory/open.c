#include "base/memory.h"
#include "broker/memory/sockets.h"

#include <stdlib.h>

struct broker *memory_open(const struct broker_setup *setup, struct error *err)
{
    char *path = xprintf("%s/memory.sock", setup->config->sidecar.state_dir);
    struct broker *broker =
        setup->client_id ? memory_open_host(setup, path, err) : memory_open_guest(setup, path);
    free(path);
    return broker;
}
