#include "base/host.h"

#include <unistd.h>

char *host_name(char out[HOST_NAME_BYTES])
{
    if (gethostname(out, HOST_NAME_BYTES) != 0)
        out[0] = '\0';
    return out;
}
