/* What measfs report prints with --json for several results. write.c explains json_pack(). */
#include "workloads/report/answer.h"
#include "workloads/report/collection_report.h"
#include "workloads/report/scope.h"
#include "workloads/results/analysis_json.h"
#include "workloads/results/results.h"

#include <math.h>

/* The formatter would part each key from its value. */
/* clang-format off */

static json_t *result_json(const struct collection *collection, size_t result, struct pool *pool)
{
    const struct analysis *analysis = &collection->analyses[result];

    return json_pack("{so ss ss ss so}",
                     "name", json_printable(collection->names[result]),
                     "host", fact_named(analysis->experiment, HOST_FACT).text,
                     "started", fact_named(analysis->experiment, DATE_FACT).text,
                     "disk", disk_words(analysis->experiment).text,
                     "answer", json_printable(answer_to(analysis, pool)));
}

static json_t *figure_json(const struct row *row, enum aspect aspect)
{
    if (aspect == ASPECT_LATENCY)
        return json_real(judged_latency_of(row));
    return json_real(aspect == ASPECT_COST ? row->comparisons->judged.cost : row->throughput);
}

static json_t *with_differences(json_t *list, const struct collection *collection,
                                const struct match *match, enum aspect aspect)
{
    for (size_t a = 0; a < collection->count; a++) {
        for (size_t b = a + 1; b < collection->count; b++) {
            const double p = difference_p(collection, match, a, b, aspect);

            if (isnan(p))
                continue;
            list = json_with_item(list, json_pack(
                "{ss ss ss ss ss s[ii] s[oo] sf sb}",
                "label", match->first->group->label,
                "target", match->first->group->target.name,
                "side", match->first->side->name,
                "cipher", match->first->side->cipher,
                "of", aspect_name(aspect),
                "results", (int)a, (int)b,
                "values", figure_json(match->rows[a], aspect), figure_json(match->rows[b], aspect),
                "p_adjusted", p,
                "real", p < SIGNIFICANCE));
        }
    }
    return list;
}

int results_write_collection(const struct collection *collection, FILE *out)
{
    json_t *results = json_array(), *differences = json_array();
    struct pool pool = {0};

    for (size_t i = 0; i < collection->count; i++)
        results = json_with_item(results, result_json(collection, i, &pool));
    pool_release(&pool);
    for (enum aspect aspect = 0; aspect < ASPECTS; aspect++)
        for (size_t i = 0; i < collection->match_count; i++)
            differences = with_differences(differences, collection, &collection->matches[i], aspect);
    return results_dump(json_pack("{si so so so}",
                                  "schema", 1,
                                  "answer", json_printable(collection_answer(collection).text),
                                  "results", results,
                                  "differences", differences),
                        true, out);
}

/* clang-format on */
