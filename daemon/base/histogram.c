#include "base/histogram.h"

const int64_t histogram_bounds_us[HISTOGRAM_BUCKETS] = {
    100,    250,     500,     1000,    2500,     5000,     10000,    25000,     50000,      100000,   250000,
    500000, 1000000, 2500000, 5000000, 10000000, 30000000, 60000000, 300000000, 3600000000, INT64_MAX};

void histogram_add(struct histogram *histogram, int64_t us)
{
    int bucket = 0;
    while (us > histogram_bounds_us[bucket])
        bucket++;
    histogram->buckets[bucket]++;
    histogram->count++;
    histogram->sum_us += us > 0 ? (uint64_t)us : 0;
}

int64_t histogram_quantile_us(const struct histogram *histogram, double share)
{
    uint64_t seen = 0;
    for (int bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        seen += histogram->buckets[bucket];
        if (seen && (double)seen >= share * (double)histogram->count)
            return histogram_bounds_us[bucket];
    }
    return 0;
}
