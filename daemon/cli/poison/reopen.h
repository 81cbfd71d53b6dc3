/* Reopens dropped or expired messages that an operator names by id. */
#ifndef MQS_CLI_POISON_REOPEN_H
#define MQS_CLI_POISON_REOPEN_H

#include "cli/poison/items.h"
#include "cli/poison/petition.h"

/* Reads the whole history into `survey`, and adds an open entry to its ledgers for each message that the
 * call's operands name. Writes nothing. Returns false with the remote's err set if an id was not dropped and
 * has not expired, or if its body is gone and the call has no --body-file. */
bool reopen_load_survey(struct survey *survey);

/* Adds an OPEN record to `petition` for each entry of `items` that reopen_load_survey() added. */
void reopen_add_records(struct petition *petition, const struct items *items);

#endif
