/* What a later edition of the config file may change. No I/O. */
#ifndef MQS_LIVE_EDITION_H
#define MQS_LIVE_EDITION_H

#include "config/document.h"

/* A file that is cut short often still parses. This fails if `next` stops in the middle of a line, unlike
 * `last`; or, unless it is `trusted`, if it has lost the settings that `last` ended with and put nothing in
 * their place. */
bool edition_check_whole(const struct document *next, const struct document *last, bool trusted,
                         struct error *err);

/* Gives every setting that needs a restart the text that it has in `first`. */
void edition_keep_restart_settings(struct document *document, const struct document *first);

#endif
