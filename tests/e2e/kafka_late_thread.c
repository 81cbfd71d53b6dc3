/* A librdkafka plug-in that holds up the thread which has just sent a JoinGroup, as a busy machine does. */
#include <librdkafka/rdkafka.h>
#include <unistd.h>

enum { JOIN_GROUP = 11, DELAY_US = 400000 };

static rd_kafka_resp_err_t on_sent(rd_kafka_t *rk, int fd, const char *broker, int32_t broker_id, int16_t key,
                                   int16_t version, int32_t id, size_t size, void *ctx)
{
    if (key == JOIN_GROUP)
        usleep(DELAY_US);
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

// NOLINTBEGIN(readability-non-const-parameter): the signatures are librdkafka's
static rd_kafka_resp_err_t on_new(rd_kafka_t *rk, const rd_kafka_conf_t *conf, void *ctx, char *error,
                                  size_t error_bytes)
{
    return rd_kafka_interceptor_add_on_request_sent(rk, "late", on_sent, NULL);
}

rd_kafka_plugin_f_conf_init_t conf_init;

rd_kafka_resp_err_t conf_init(rd_kafka_conf_t *conf, void **ctx, char *error, size_t error_bytes)
{
    return rd_kafka_conf_interceptor_add_on_new(conf, "late", on_new, NULL);
}
// NOLINTEND(readability-non-const-parameter)
