/* Matches ready lanes with free slots, and decides at the front of each lane what becomes of its next
 * message. */
#ifndef MQS_CORE_DISPATCH_H
#define MQS_CORE_DISPATCH_H

struct subscription;

/* Does all that can be done now. */
void dispatch_run(struct subscription *sub);

#endif
