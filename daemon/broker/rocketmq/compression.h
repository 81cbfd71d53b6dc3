/* Compressed message bodies: zlib, LZ4 and Zstandard. */
#ifndef MQS_ROCKETMQ_COMPRESSION_H
#define MQS_ROCKETMQ_COMPRESSION_H

#include "broker/rocketmq/bytes.h"

/* Bits of a record's sysFlag. */
enum { RMQ_COMPRESSED = 0x1, RMQ_CODEC_SHIFT = 8, RMQ_CODEC_MASK = 0x7 };

/* Keeps its output buffer and the codecs' state from one body to the next. */
struct rmq_inflater;

struct rmq_inflater *rmq_inflater_new(void);
void rmq_inflater_free(struct rmq_inflater *inflater);

/* Replaces *body with its inflated bytes, which last until the inflater is next used. Returns NULL, or why it
 * cannot be done; *body is then as it was. */
const char *rmq_inflate(struct rmq_inflater *inflater, uint32_t sys_flag, struct span *body);

/* Gives back the memory that a large body took. */
void rmq_inflater_trim(struct rmq_inflater *inflater);

/* The body as a zlib stream, which every version of every client reads. */
struct rmq_buffer rmq_deflate(struct span body);

#endif
