/* Bounds how far librdkafka inflates one fetch.
 *
 * It has no setting for that, and inflates a whole reply before it hands any of it over. So the program
 * defines the functions of zlib, LZ4 and Zstandard that it calls. The dynamic linker binds it to these, which
 * count and call the real ones. Past the bound they fail, and it reports BAD_COMPRESSION for the partition.
 *
 * Its Snappy is built in and cannot be counted, but that format inflates at most 22 times. */
#ifndef MQS_BROKER_KAFKA_INFLATION_H
#define MQS_BROKER_KAFKA_INFLATION_H

#include <stddef.h>

/* The calling thread is about to parse a fetch. Threads that never call this have no bound. */
void kafka_inflation_allow(size_t bytes);

#endif
