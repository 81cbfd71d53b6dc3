/* Decides how long an assignment can be trusted. No I/O.
 *
 * The coordinator gives our partitions away only after dropping us, which it does one session after our last
 * heartbeat, or when a rebalance has waited too long for us. Two facts together rule that out for a while: a
 * heartbeat was answered, and DescribeGroups, asked later, still lists us. */
#ifndef MQS_BROKER_KAFKA_LEASE_H
#define MQS_BROKER_KAFKA_LEASE_H

#include <stdbool.h>
#include <stdint.h>

/* For a heartbeat that was answered by a broker that had just stopped being the coordinator. */
enum { KAFKA_LEASE_MARGIN_MS = 1000 };

/* As things stood when a DescribeGroups was sent, whose answer then listed us. */
struct kafka_evidence {
    int64_t asked_ms;
    int64_t heard_ms;    /* the coordinator had had a heartbeat sent after this */
    int64_t answered_ms; /* and had last answered one at this time */
    bool join_open;      /* a JoinGroup was waiting for its answer; no heartbeats are sent meanwhile */
};

/* `rejoin_by_ms` is when a rebalance would stop waiting for us, or INT64_MAX. */
int64_t kafka_lease_until(const struct kafka_evidence *evidence, int64_t session_ms, int64_t rejoin_by_ms);

#endif
