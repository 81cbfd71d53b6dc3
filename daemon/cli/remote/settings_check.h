/* Runs the check that a sidecar makes before it joins its group (core/source_check.h) from a command. */
#ifndef MQS_CLI_REMOTE_SETTINGS_CHECK_H
#define MQS_CLI_REMOTE_SETTINGS_CHECK_H

#include "cli/remote/remote.h"

#define SETTINGS_REFUSED "a sidecar with these settings would not join its group"

/* Why a sidecar would refuse remote->subscription, for free(); NULL if it would not. Writes nothing. */
char *settings_check_find_refusal(struct remote *remote);

#endif
