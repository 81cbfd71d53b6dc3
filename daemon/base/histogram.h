/* Counts of durations in fixed buckets, from 100 microseconds to an hour. */
#ifndef MQS_BASE_HISTOGRAM_H
#define MQS_BASE_HISTOGRAM_H

#include <stdint.h>

enum { HISTOGRAM_BUCKETS = 21 };

/* The upper bound of each bucket, itself included. The last is INT64_MAX. */
extern const int64_t histogram_bounds_us[HISTOGRAM_BUCKETS];

struct histogram {
    uint64_t buckets[HISTOGRAM_BUCKETS]; /* not cumulative */
    uint64_t count;
    uint64_t sum_us;
};

/* A negative duration counts as 0. */
void histogram_add(struct histogram *histogram, int64_t us);

/* The bound of the bucket that holds this share (0 to 1) of the counts; 0 if there are none. */
int64_t histogram_quantile_us(const struct histogram *histogram, double share);

#endif
