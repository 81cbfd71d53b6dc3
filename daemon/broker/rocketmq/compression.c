#include "broker/rocketmq/compression.h"

#include "base/memory.h"
#include "broker/message.h"

#include <lz4frame.h>
#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

enum codec { CODEC_UNSTATED, CODEC_LZ4, CODEC_ZSTD, CODEC_ZLIB };
enum { KEPT_BYTES = 256 << 10, STEP_BYTES = 64 << 10, JAVA_ZLIB_LEVEL = 5, MAX_WINDOW_LOG = 24 };

struct rmq_inflater {
    struct rmq_buffer out;
    z_stream zlib;
    bool has_zlib;
    LZ4F_dctx *lz4;
    ZSTD_DCtx *zstd;
};

/* One step of a codec: it uses up some of `in`, and says how much of the room it filled. */
struct step {
    struct rmq_cursor in;
    char *out;
    size_t room, filled;
    bool first;
};
enum outcome { GOES_ON, ENDED, BROKEN };

static enum outcome step_zlib(struct rmq_inflater *inflater, struct step *step)
{
    z_stream *zlib = &inflater->zlib;
    if (!inflater->has_zlib && inflateInit(zlib) != Z_OK)
        return BROKEN;
    inflater->has_zlib = true;
    if (step->first)
        inflateReset(zlib);
    zlib->next_in = (const Bytef *)step->in.rest.data;
    zlib->avail_in = (uInt)step->in.rest.size;
    zlib->next_out = (Bytef *)step->out;
    zlib->avail_out = (uInt)step->room;
    int result = inflate(zlib, Z_NO_FLUSH);
    rmq_take(&step->in, step->in.rest.size - zlib->avail_in);
    step->filled = step->room - zlib->avail_out;
    if (result == Z_STREAM_END)
        return ENDED;
    return result == Z_OK ? GOES_ON : BROKEN;
}

/* LZ4 and Zstandard streams may hold several frames. */
static enum outcome step_lz4(struct rmq_inflater *inflater, struct step *step)
{
    if (!inflater->lz4 && LZ4F_isError(LZ4F_createDecompressionContext(&inflater->lz4, LZ4F_VERSION)))
        return BROKEN;
    size_t used = step->in.rest.size;
    step->filled = step->room;
    size_t wanted = LZ4F_decompress(inflater->lz4, step->out, &step->filled, step->in.rest.data, &used, NULL);
    if (LZ4F_isError(wanted))
        return BROKEN;
    rmq_take(&step->in, used);
    return wanted == 0 && step->in.rest.size == 0 ? ENDED : GOES_ON;
}

static enum outcome step_zstd(struct rmq_inflater *inflater, struct step *step)
{
    if (!inflater->zstd) {
        inflater->zstd = ZSTD_createDCtx();
        if (!inflater->zstd)
            return BROKEN;
        ZSTD_DCtx_setParameter(inflater->zstd, ZSTD_d_windowLogMax, MAX_WINDOW_LOG);
    }
    ZSTD_inBuffer in = {step->in.rest.data, step->in.rest.size, 0};
    ZSTD_outBuffer out = {step->out, step->room, 0};
    size_t wanted = ZSTD_decompressStream(inflater->zstd, &out, &in);
    if (ZSTD_isError(wanted))
        return BROKEN;
    rmq_take(&step->in, in.pos);
    step->filled = out.pos;
    return wanted == 0 && step->in.rest.size == 0 ? ENDED : GOES_ON;
}

static const struct {
    enum outcome (*step)(struct rmq_inflater *inflater, struct step *step);
    const char *fault;
} codecs[] = {
    [CODEC_UNSTATED] = {step_zlib, "the body is flagged as compressed, but is not valid zlib"},
    [CODEC_LZ4] = {step_lz4, "the body is flagged as compressed, but is not valid LZ4"},
    [CODEC_ZSTD] = {step_zstd, "the body is flagged as compressed, but is not valid Zstandard"},
    [CODEC_ZLIB] = {step_zlib, "the body is flagged as compressed, but is not valid zlib"},
};

static void release(struct rmq_inflater *inflater)
{
    rmq_buffer_clear(&inflater->out);
    LZ4F_freeDecompressionContext(inflater->lz4);
    ZSTD_freeDCtx(inflater->zstd);
    inflater->lz4 = NULL;
    inflater->zstd = NULL;
}

struct rmq_inflater *rmq_inflater_new(void)
{
    return xcalloc(1, sizeof(struct rmq_inflater));
}

void rmq_inflater_free(struct rmq_inflater *inflater)
{
    if (!inflater)
        return;
    release(inflater);
    if (inflater->has_zlib)
        inflateEnd(&inflater->zlib);
    free(inflater);
}

const char *rmq_inflate(struct rmq_inflater *inflater, uint32_t sys_flag, struct span *body)
{
    size_t codec = (sys_flag >> RMQ_CODEC_SHIFT) & RMQ_CODEC_MASK;
    if (codec >= ARRAY_COUNT(codecs))
        return "the body is compressed in an unknown format";

    inflater->out.size = 0;
    for (struct step step = {.in = {*body}, .room = STEP_BYTES, .first = true};; step.first = false) {
        size_t unread = step.in.rest.size;
        step.out = rmq_buffer_reserve(&inflater->out, STEP_BYTES);
        enum outcome outcome = codecs[codec].step(inflater, &step);
        bool stalled = outcome == GOES_ON && step.filled == 0 && step.in.rest.size == unread;
        if (outcome == BROKEN || stalled) {
            release(inflater);
            return codecs[codec].fault;
        }
        inflater->out.size += step.filled;
        if (inflater->out.size > MESSAGE_MAX_BODY_BYTES) {
            release(inflater);
            return "the body inflates to more than 16 MiB";
        }
        if (outcome == ENDED) {
            *body = rmq_buffer_span(&inflater->out);
            return NULL;
        }
    }
}

void rmq_inflater_trim(struct rmq_inflater *inflater)
{
    if (inflater->out.capacity > KEPT_BYTES)
        release(inflater);
}

struct rmq_buffer rmq_deflate(struct span body)
{
    struct rmq_buffer out = {0};
    uLongf size = compressBound(body.size);
    Bytef *room = (Bytef *)rmq_buffer_reserve(&out, size);
    if (compress2(room, &size, (const Bytef *)body.data, body.size, JAVA_ZLIB_LEVEL) != Z_OK)
        abort(); /* only for lack of memory */
    out.size = size;
    return out;
}
