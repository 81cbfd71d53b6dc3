#include "broker/kafka/lease.h"

#include "broker/broker.h"

#include <sys/param.h>

int64_t kafka_lease_until(const struct kafka_evidence *evidence, int64_t session_ms, int64_t rejoin_by_ms)
{
    int64_t until_ms = MIN(evidence->asked_ms + BROKER_LEASE_MS, rejoin_by_ms);
    /* Listed after our session would have run out: so the JoinGroup did arrive, and a member that waits in
     * one does not expire. Its next session starts when the wait ends. */
    if (evidence->join_open &&
        evidence->asked_ms > evidence->answered_ms + session_ms + KAFKA_LEASE_MARGIN_MS)
        return until_ms;
    return MIN(until_ms, evidence->heard_ms + session_ms - KAFKA_LEASE_MARGIN_MS);
}
