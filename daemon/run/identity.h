/* Who this sidecar is to the broker. The id is random, so twin containers differ. It is kept in state_dir, so
 * a restart after `kill -9` regains its locks at once; and tied to the host name, so a copied disk gets a new
 * one. */
#ifndef MQS_RUN_IDENTITY_H
#define MQS_RUN_IDENTITY_H

#include "base/error.h"

struct identity {
    char *client_id;
    int lock_fd;
};

/* Creates state_dir, and locks it for as long as the identity lives. */
bool identity_init(struct identity *identity, const char *state_dir, struct error *err);

/* Safe on one that is all zeroes. */
void identity_clear(struct identity *identity);

#endif
