#include "broker/kafka/inflation.h"

#include <dlfcn.h>
#include <lz4frame.h>
#include <stdbool.h>
#include <sys/param.h>
#include <zlib.h>
#include <zstd.h>

/* LZ4 and Zstandard both return this for "some error". */
#define REFUSED ((size_t)-1)

static struct {
    typeof(inflate) *zlib;
    typeof(LZ4F_getFrameInfo) *lz4_start;
    typeof(LZ4F_decompress) *lz4;
    typeof(ZSTD_decompress) *zstd;
} real;

static _Thread_local struct {
    bool is_bounded;
    size_t room_bytes; /* for this batch and those after it */
    const void *batch;
    size_t batch_bytes;
} fetch;

__attribute__((constructor)) static void find_real_functions(void)
{
    real.zlib = dlsym(RTLD_NEXT, "inflate");
    real.lz4_start = dlsym(RTLD_NEXT, "LZ4F_getFrameInfo");
    real.lz4 = dlsym(RTLD_NEXT, "LZ4F_decompress");
    real.zstd = dlsym(RTLD_NEXT, "ZSTD_decompress");
}

void kafka_inflation_allow(size_t bytes)
{
    fetch = (typeof(fetch)){.is_bounded = true, .room_bytes = bytes};
}

/* librdkafka may go over a batch several times, to learn its size. Only the last time counts. */
static void start_batch(const void *input)
{
    if (input != fetch.batch)
        fetch.room_bytes -= MIN(fetch.batch_bytes, fetch.room_bytes);
    fetch.batch = input;
    fetch.batch_bytes = 0;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, readability-identifier-naming)

/* The first pass only measures, through a small buffer. */
int inflate(z_streamp stream, int flush)
{
    if (!fetch.is_bounded)
        return real.zlib(stream, flush);
    if (!stream->total_in)
        start_batch(stream->next_in);
    int result = real.zlib(stream, flush);
    fetch.batch_bytes = stream->total_out;
    return fetch.batch_bytes > fetch.room_bytes ? Z_MEM_ERROR : result;
}

size_t LZ4F_getFrameInfo(LZ4F_dctx *context, LZ4F_frameInfo_t *info, const void *input, size_t *input_bytes)
{
    size_t result = real.lz4_start(context, info, input, input_bytes);
    if (!fetch.is_bounded || LZ4F_isError(result))
        return result;
    start_batch(input);
    return info->contentSize > fetch.room_bytes ? REFUSED : result;
}

size_t LZ4F_decompress(LZ4F_dctx *context, void *output, size_t *output_bytes, const void *input,
                       size_t *input_bytes, const LZ4F_decompressOptions_t *options)
{
    if (!fetch.is_bounded)
        return real.lz4(context, output, output_bytes, input, input_bytes, options);
    *output_bytes = MIN(*output_bytes, fetch.room_bytes + 1 - fetch.batch_bytes);
    size_t result = real.lz4(context, output, output_bytes, input, input_bytes, options);
    fetch.batch_bytes += *output_bytes;
    return fetch.batch_bytes > fetch.room_bytes ? REFUSED : result;
}

/* Told that its buffer is too small, librdkafka tries again with one three times the size. */
size_t ZSTD_decompress(void *output, size_t output_bytes, const void *input, size_t input_bytes)
{
    if (!fetch.is_bounded)
        return real.zstd(output, output_bytes, input, input_bytes);
    start_batch(input);
    output_bytes = MIN(output_bytes, fetch.room_bytes);
    size_t result = real.zstd(output, output_bytes, input, input_bytes);
    fetch.batch_bytes = ZSTD_isError(result) ? output_bytes : result;
    return ZSTD_isError(result) && output_bytes == fetch.room_bytes ? REFUSED : result;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name, readability-identifier-naming)
