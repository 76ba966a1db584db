/* Histograms and other arrays of counts, to and from JSON. */
#include "prof/peaks.h"
#include "prof/report/report.h"

/* Leaves room to add up all the counts in a snapshot. */
#define MAX_COUNT (INT64_C(1) << 50)

json_t *counts_json(const uint64_t *counts, size_t count)
{
    json_t *array = json_array();

    for (size_t i = 0; i < count; i++)
        array = json_with_item(array, json_integer((json_int_t)counts[i]));
    return array;
}

json_t *layers_json(const uint64_t ns[PROF_LAYERS])
{
    json_t *layers = json_object();

    for (enum prof_layer layer = 0; layer < PROF_LAYERS; layer++)
        layers = json_with(layers, prof_layer_name(layer), json_integer((json_int_t)ns[layer]));
    return layers;
}

json_t *sub_buckets_json(const struct histogram *histogram)
{
    json_t *object = json_object();

    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        const uint64_t *counts = histogram_division(histogram, bucket);

        if (counts)
            object = json_with(object, format_count(bucket).text, counts_json(counts, SUB_BUCKETS));
    }
    return object;
}

json_t *histogram_json(const struct histogram *histogram)
{
    const struct peaks found = peaks_of(histogram);
    json_t *peaks = json_array();

    for (unsigned i = 0; i < found.count; i++)
        peaks = json_with_item(peaks, json_pack("{sI sf}", "ns", (json_int_t)found.peaks[i].ns,
                                                "share", found.peaks[i].share));
    /* clang-format off */
    return json_pack("{sI sI sI sI sI sI so so so sb}",
                     "count", (json_int_t)histogram->count,
                     "sum_ns", (json_int_t)histogram->sum_ns,
                     "min_ns", (json_int_t)histogram->min_ns,
                     "max_ns", (json_int_t)histogram->max_ns,
                     "p50_ns", (json_int_t)histogram_percentile(histogram, 0.50),
                     "p99_ns", (json_int_t)histogram_percentile(histogram, 0.99),
                     "buckets", counts_json(histogram->buckets, HISTOGRAM_BUCKETS),
                     "sub_buckets", sub_buckets_json(histogram),
                     "peaks", peaks,
                     "mean_misleads", found.mean_misleads);
    /* clang-format on */
}

int64_t counts_from_json(const json_t *array, uint64_t *counts, size_t size)
{
    int64_t sum = 0;

    for (size_t i = 0; i < size; i++) {
        const json_t *item = json_array_get(array, i);
        const json_int_t count = json_integer_value(item);

        if (!json_is_integer(item) || count < 0 || count > MAX_COUNT)
            return -1;
        counts[i] = (uint64_t)count;
        sum += count;
    }
    return json_array_size(array) == size ? sum : -1;
}

void sub_buckets_from_json(struct histogram *histogram, const json_t *object)
{
    for (unsigned row = 0; row < DIVIDED_BUCKETS; row++)
        counts_from_json(json_object_get(object, format_count(FIRST_DIVIDED_BUCKET + row).text),
                         histogram->sub_buckets[row], SUB_BUCKETS);
}

bool histogram_from_json(struct histogram *histogram, const json_t *object)
{
    *histogram = (struct histogram){.count = count_at(object, "count"),
                                    .sum_ns = count_at(object, "sum_ns"),
                                    .min_ns = count_at(object, "min_ns"),
                                    .max_ns = count_at(object, "max_ns")};
    if (counts_from_json(json_object_get(object, "buckets"), histogram->buckets,
                         HISTOGRAM_BUCKETS) != (int64_t)histogram->count)
        return false;
    sub_buckets_from_json(histogram, json_object_get(object, "sub_buckets"));
    histogram_fit_extremes(histogram);
    return true;
}
