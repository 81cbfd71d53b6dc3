/* What recent messages say about the subscription's tags and key. diagnosis.h declares these. */
#include "base/hash.h"
#include "base/text.h"
#include "cli/doctor/diagnosis.h"
#include "core/key.h"
#include "ops/findings.h"

/* Below MIN_KEYED keyed messages, shares mean little. */
enum { MIN_KEYED = 50, SHOWN_KEY_BYTES = 64 };

struct key_tally {
    size_t count;
    size_t queue;
    bool scattered; /* seen in more than one queue */
    UT_hash_handle hh;
    char key[];
};

static void count_key(struct sample *sample, struct span key, size_t queue)
{
    struct key_tally *tally;
    HASH_FIND(hh, sample->keys, key.data, key.size, tally);
    if (!tally) {
        tally = xcalloc(1, sizeof *tally + key.size);
        tally->queue = queue;
        memcpy(tally->key, key.data, key.size);
        HASH_ADD(hh, sample->keys, key, key.size, tally);
    }
    sample->keyed++;
    tally->count++;
    tally->scattered = tally->scattered || tally->queue != queue;
}

void sample_add(struct sample *sample, const struct subscription_config *config, size_t queue,
                const struct message *message)
{
    sample->messages++;
    if (config->tags.count && word_list_index(&config->tags, message->tag) < 0) {
        tag_set_add(&sample->filtered_tags, message->tag);
        return;
    }
    sample->wanted++;
    sample->undecodable += message->undecodable != NULL;
    struct order_key key;
    key_read(&config->key, message, &key);
    sample->multi_row_count += key.has_other_rows;
    if (key.whole.size)
        count_key(sample, key.bounded, queue);
    else if (!sample->keyless_cause)
        sample->keyless_cause = key_explain_missing(&config->key, message);
    order_key_clear(&key);
}

void sample_clear(struct sample *sample)
{
    free(sample->keyless_cause);
    struct key_tally *tally = sample->keys;
    HASH_CLEAR(hh, sample->keys);
    for (struct key_tally *next; tally; tally = next) {
        next = tally->hh.next;
        free(tally);
    }
    *sample = (struct sample){0};
}

static char *key_text(const struct key_tally *tally)
{
    return text_printable((struct span){tally->key, tally->hh.keylen}, SHOWN_KEY_BYTES);
}

static void diagnose_skew(struct diagnosis *diagnosis, const struct sample *sample)
{
    const struct key_tally *top = sample->keys;
    for (const struct key_tally *tally = top; tally; tally = tally->hh.next)
        top = tally->count > top->count ? tally : top;
    size_t percent = top->count * 100 / sample->keyed;
    bool telling = sample->keyed >= MIN_KEYED, hot = telling && percent >= FINDINGS_HOT_PERCENT;
    char *key = key_text(top);
    if (telling && top->count == 1)
        diagnosis_add(diagnosis, GRADE_WARNING, "key",
                      xstrdup("no key came twice, so it may be one for each message"),
                      "make sure that `key` names what the producer shards by, such as the order id");
    else
        diagnosis_add(diagnosis, hot ? GRADE_WARNING : GRADE_OK, "key",
                      xprintf("distinct keys: %u; the commonest, %s, has %zu%%", HASH_COUNT(sample->keys),
                              key, percent),
                      hot ? "one key runs one message at a time, and is held as a whole: use a finer key if "
                            "order allows"
                          : NULL);
    free(key);
}

static void diagnose_scatter(struct diagnosis *diagnosis, const struct sample *sample)
{
    const struct key_tally *example = NULL;
    size_t count = 0;
    for (const struct key_tally *tally = sample->keys; tally; tally = tally->hh.next)
        if (tally->scattered && !count++)
            example = tally;
    if (!example || diagnosis->config->order == ORDER_NONE)
        return;
    char *key = key_text(example);
    diagnosis_add(diagnosis, GRADE_WARNING, "key",
                  xprintf("keys in more than one queue, and so not in order: %zu, such as %s", count, key),
                  "have the producer pick the queue by this key, or set `key` to the one that it does use");
    free(key);
}

static void diagnose_keys(struct diagnosis *diagnosis, const struct sample *sample)
{
    enum grade grade = !sample->keyed                   ? GRADE_PROBLEM
                       : sample->keyed < sample->wanted ? GRADE_WARNING
                                                        : GRADE_OK;
    const char *effect = key_source_has_shared_key(&diagnosis->config->key)
                             ? "those with no key share one key on each queue"
                             : "one with no key holds nothing behind it when poisoned";
    diagnosis_add(diagnosis, grade, "key",
                  grade ? xprintf("found in %zu of %zu recent messages (%s); %s", sample->keyed,
                                  sample->wanted, sample->keyless_cause, effect)
                        : xprintf("found in %zu of %zu recent messages", sample->keyed, sample->wanted),
                  grade ? "look at them with 'mq-sidecar tail --json', and correct `key` or the producer"
                        : NULL);
    if (sample->multi_row_count)
        diagnosis_add(diagnosis, GRADE_WARNING, "key",
                      xprintf("in %zu of %zu recent messages the array has more rows than the one that `key` "
                              "reads, and those can be overtaken",
                              sample->multi_row_count, sample->wanted),
                      KEY_MULTI_ROW_ADVICE);
    if (sample->keyed) {
        diagnose_skew(diagnosis, sample);
        diagnose_scatter(diagnosis, sample);
    }
}

static void diagnose_tags(struct diagnosis *diagnosis, const struct sample *sample)
{
    char *tags = tag_set_format(&sample->filtered_tags);
    diagnosis_add(diagnosis, sample->wanted ? GRADE_OK : GRADE_WARNING, "tags",
                  xprintf("%zu of %zu recent messages match%s%s", sample->wanted, sample->messages,
                          *tags ? "; the others have " : "", tags),
                  sample->wanted ? NULL : "correct `tags`, or the producer");
    free(tags);
}

void diagnose_sample(struct diagnosis *diagnosis, const struct sample *sample)
{
    const struct subscription_config *config = diagnosis->config;
    if (!sample->messages) {
        diagnosis_add(diagnosis, GRADE_OK, "key", xstrdup("not checked, since the topic is empty"), NULL);
        return;
    }
    if (config->tags.count)
        diagnose_tags(diagnosis, sample);
    if (sample->undecodable)
        diagnosis_add(diagnosis, GRADE_WARNING, "messages",
                      xprintf("%zu of %zu recent messages cannot be decoded, and will be poisoned",
                              sample->undecodable, sample->wanted),
                      "'mq-sidecar tail' tells why; correct the producer");
    if (sample->wanted && config->key.kind != KEY_NONE)
        diagnose_keys(diagnosis, sample);
}
