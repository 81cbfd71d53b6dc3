/* Whose cases a survey has found: a config can name the poison topic of another group or source topic. */
#ifndef MQS_CLI_POISON_OWNERSHIP_H
#define MQS_CLI_POISON_OWNERSHIP_H

#include "cli/poison/survey.h"

/* For commands that only read: names on stderr the owner of open entries that are not the subscription's. */
void ownership_print_foreign(const struct survey *survey);

/* For commands that write. False with the remote's err set if an open entry is not the subscription's. */
bool ownership_check_entries(const struct survey *survey);

/* The same for new entries in the shared scope of `queues`, which would belong to each queue's last owner. */
bool ownership_check_queues(const struct survey *survey, const struct queue_list *queues);

/* For a command that did not find its cases: prints on stderr why a sidecar would refuse the settings, if it
 * would. Does nothing with --queue, under which no other queue may be read. */
void ownership_print_refusal(struct remote *remote);

#endif
