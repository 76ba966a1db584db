#include "prof/below/below.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct below_meter {
    struct counter_source source;

    pthread_mutex_t lock; /* guards the rest */
    bool enabled;
    struct below_counters last; /* as the kernel had them */
    struct below_counters sum;  /* of what they grew by while the meter was enabled */
    struct program *program;    /* NULL unless the block tracepoints are in use */
    struct error refusal;
    struct block_traffic at_reset[BLOCK_OWNERS];
};

void below_subtract(struct below *below, const struct below *earlier)
{
    counters_subtract(&below->counters, &earlier->counters);
    block_traffic_subtract(below->traffic, earlier->traffic);
}

struct below_meter *below_meter_new(const char *directory, bool enabled)
{
    struct below_meter *meter = calloc(1, sizeof(*meter));

    if (!meter)
        return NULL;
    pthread_mutex_init(&meter->lock, NULL);
    counter_source_find(&meter->source, "", directory);
    below_meter_enable(meter, enabled);
    return meter;
}

void below_meter_free(struct below_meter *meter)
{
    if (meter) {
        program_stop(meter->program);
        pthread_mutex_destroy(&meter->lock);
    }
    free(meter);
}

void below_meter_trace(struct below_meter *meter, const char *refusal)
{
    struct program *program = NULL;
    struct error error = {""};

    if (!refusal)
        block_trace_start(&meter->source.stack, &program, &error);
    pthread_mutex_lock(&meter->lock);
    fail(&meter->refusal, 0, "%s", refusal ? refusal : error.text);
    meter->program = program;
    if (program)
        block_trace_enable(program, meter->enabled);
    pthread_mutex_unlock(&meter->lock);
}

void below_meter_enable(struct below_meter *meter, bool enabled)
{
    pthread_mutex_lock(&meter->lock);
    counters_advance(&meter->source, &meter->last, meter->enabled ? &meter->sum : NULL);
    meter->enabled = enabled;
    if (meter->program)
        block_trace_enable(meter->program, enabled);
    pthread_mutex_unlock(&meter->lock);
}

void below_meter_reset(struct below_meter *meter)
{
    pthread_mutex_lock(&meter->lock);
    counters_advance(&meter->source, &meter->last, NULL);
    meter->sum = (struct below_counters){0};
    if (meter->program)
        block_trace_read(meter->program, meter->at_reset);
    pthread_mutex_unlock(&meter->lock);
}

void below_meter_read(struct below_meter *meter, struct below *below)
{
    below->stack = meter->source.stack;
    pthread_mutex_lock(&meter->lock);
    if (meter->enabled)
        counters_advance(&meter->source, &meter->last, &meter->sum);
    below->counters = meter->sum;
    below->is_traced = meter->program;
    snprintf(below->note, sizeof(below->note), "%s", meter->refusal.text);
    if (meter->program) {
        block_trace_read(meter->program, below->traffic);
        block_traffic_subtract(below->traffic, meter->at_reset);
    }
    pthread_mutex_unlock(&meter->lock);
}
