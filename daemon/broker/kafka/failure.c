#include "broker/kafka/failure.h"

#include <strings.h>

/* librdkafka repeats an unchanged connection error only every 30 s. */
enum { OUTAGE_MEMORY_MS = 40000, SCRAM_FIXED_VERSION = 0x02060100 };

static enum broker_status status_of(rd_kafka_resp_err_t code)
{
    switch (code) {
    case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
    case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
    case RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION:
    case RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND:
        return BROKER_MISSING;
    case RD_KAFKA_RESP_ERR__AUTHENTICATION:
    case RD_KAFKA_RESP_ERR__SSL:
    case RD_KAFKA_RESP_ERR_SASL_AUTHENTICATION_FAILED:
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
        return BROKER_DENIED;
    case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_INVALID_RECORD:
    case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
        return BROKER_ILLEGAL;
    default:
        return BROKER_FAILED;
    }
}

static bool is_unanswered(rd_kafka_resp_err_t code)
{
    return code == RD_KAFKA_RESP_ERR__TIMED_OUT || code == RD_KAFKA_RESP_ERR__TIMED_OUT_QUEUE ||
           code == RD_KAFKA_RESP_ERR__MSG_TIMED_OUT || code == RD_KAFKA_RESP_ERR__TRANSPORT ||
           code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN || code == RD_KAFKA_RESP_ERR__WAIT_COORD;
}

static bool has_old_scram(const struct kafka *kafka)
{
    const char *mechanism = kafka->config->sasl_mechanism;
    return mechanism && strncasecmp(mechanism, "SCRAM", 5) == 0 && rd_kafka_version() < SCRAM_FIXED_VERSION;
}

void kafka_note_outage(struct kafka *kafka, rd_kafka_resp_err_t code, const char *detail)
{
    if (code != RD_KAFKA_RESP_ERR__TRANSPORT && code != RD_KAFKA_RESP_ERR__RESOLVE &&
        code != RD_KAFKA_RESP_ERR__SSL && code != RD_KAFKA_RESP_ERR__AUTHENTICATION)
        return;
    kafka->outage_ms = clock_now_ms(kafka->clock);
    kafka->outage_status = status_of(code);
    /* A listener that wants a login just hangs up on a client that offers none. */
    bool may_need_login = !kafka->config->sasl_mechanism && strstr(detail, "in state UP");
    error_set(&kafka->outage, "%s%s", detail,
              may_need_login ? "; if this lasts, the listener may need SASL" : "");
    if (code != RD_KAFKA_RESP_ERR__AUTHENTICATION)
        return;
    if (has_old_scram(kafka))
        error_wrap(&kafka->outage,
                   "SCRAM with Kafka 4 needs librdkafka 2.6.1, and this is %s; with an older "
                   "Kafka, check the username and password",
                   rd_kafka_version_str());
    error_wrap(&kafka->outage, "authentication failed");
}

enum broker_status kafka_explain(struct kafka *kafka, rd_kafka_resp_err_t code, const char *detail,
                                 struct error *why)
{
    if (is_unanswered(code) && kafka->outage_ms &&
        clock_now_ms(kafka->clock) - kafka->outage_ms < OUTAGE_MEMORY_MS) {
        *why = kafka->outage;
        return kafka->outage_status;
    }
    if (is_unanswered(code))
        error_set(why, "no answer from Kafka (%s)", rd_kafka_err2str(code));
    else
        error_set(why, "%s", detail && *detail ? detail : rd_kafka_err2str(code));
    return status_of(code);
}
