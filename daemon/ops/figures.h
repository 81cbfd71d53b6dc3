/* The one table behind both `status` and /metrics: where each figure stands in a report, and its name. */
#ifndef MQS_OPS_FIGURES_H
#define MQS_OPS_FIGURES_H

#include "core/report.h"

enum figure_type {
    FIGURE_TEXT, /* const char *; as a metric, whether it is set */
    FIGURE_SPAN,
    FIGURE_BOOL,
    FIGURE_INT,       /* int64_t; below 0 means not known, and has no sample */
    FIGURE_UINT,      /* 32 bits; an enum if the figure has `words` */
    FIGURE_COUNT,     /* 64 bits, unsigned */
    FIGURE_RATIO,     /* double */
    FIGURE_TALLY,     /* const uint64_t *: a count for each of the figure's `words` */
    FIGURE_HISTOGRAM, /* const struct histogram * */
};

struct figure {
    const char *name; /* in status: the report's own name for it. NULL ends a table */
    size_t offset;
    enum figure_type type;
    /* Without the prefix; NULL if only status shows it. A counter ends in _total. One that ends in _seconds
     * is milliseconds in the report. */
    const char *metric;
    const char *help;
    const char *label; /* that carries the word */
    const char *const *words;
    size_t word_count;
    bool all_words; /* an enum has a sample of 0 for each word that it is not */
};

/* What is shown of a subscription beyond its report: its main settings, and sums. */
struct summary {
    const char *name, *topic, *group, *poison_topic, *order, *after_poison;
    int64_t batch, max_held;
    int64_t lag;
    size_t app_count, slots, in_flight, cancelled;
};

struct summary figures_summary(const struct subscription_report *report);

/* Each describes the struct of like name. */
extern const struct figure buffer_figures[], summary_figures[], subscription_figures[], queue_figures[],
    app_figures[], case_figures[], history_figures[], live_figures[], alert_figures[];

#define FIGURE_AT(type, figure, report) \
    (*(type const *)(const void *)((const char *)(report) + (figure)->offset))

/* The value of a figure that is a whole number, a truth, or text that may be set. */
int64_t figure_number(const struct figure *figure, const void *report);

#endif
