/* kind = memory across processes: the daemon holds the cluster (host.c), and commands reach it through a
 * socket in state_dir (guest.c). */
#ifndef MQS_BROKER_MEMORY_SOCKETS_H
#define MQS_BROKER_MEMORY_SOCKETS_H

#include "broker/open.h"

struct broker *memory_open_host(const struct broker_setup *setup, const char *path, struct error *err);
struct broker *memory_open_guest(const struct broker_setup *setup, const char *path);

#endif
