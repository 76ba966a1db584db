#include "prof/slow.h"

#include "base/clock.h"
#include "prof/report/report.h"

#include <string.h>

void slow_init(struct slow_list *list)
{
    list->threshold_ns = 0;
    list->count = 0;
    pthread_mutex_init(&list->lock, NULL);
}

void slow_destroy(struct slow_list *list)
{
    pthread_mutex_destroy(&list->lock);
}

static void unlock(struct slow_list *list)
{
    list->threshold_ns =
        list->count == SLOW_REQUESTS ? list->requests[SLOW_REQUESTS - 1].layer_ns[PROF_TOTAL] : 0;
    pthread_mutex_unlock(&list->lock);
}

void slow_add(struct slow_list *list, const struct slow_request *request)
{
    unsigned place;

    pthread_mutex_lock(&list->lock);
    for (place = list->count; place > 0 && list->requests[place - 1].layer_ns[PROF_TOTAL] <
                                               request->layer_ns[PROF_TOTAL];
         place--)
        if (place < SLOW_REQUESTS)
            list->requests[place] = list->requests[place - 1];
    if (place < SLOW_REQUESTS)
        list->requests[place] = *request;
    list->count += list->count < SLOW_REQUESTS;
    unlock(list);
}

void slow_expire(struct slow_list *list, unsigned age_s)
{
    unsigned kept = 0;
    uint64_t now;

    pthread_mutex_lock(&list->lock);
    now = monotonic_ns();
    for (unsigned i = 0; i < list->count; i++)
        if (now - list->requests[i].ended_ns < age_s * NS_PER_S)
            list->requests[kept++] = list->requests[i];
    list->count = kept;
    unlock(list);
}

void slow_wipe(struct slow_list *list)
{
    pthread_mutex_lock(&list->lock);
    explicit_bzero(list->requests, sizeof(list->requests));
    list->count = 0;
    unlock(list);
}

void slow_write_text(struct slow_list *list, bool is_modelled, FILE *out)
{
    fprintf(out,
            "# The slowest requests of the last %d s, from receipt to the start of the reply.%s\n",
            SLOW_KEPT_S, is_modelled ? " The device is modelled." : "");
    for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
        fprintf(out, "%9s ", prof_layer_name(layer));
    fprintf(out, "%7s %8s  %-12s %s\n", "ago", "pid", "operation", "path");

    pthread_mutex_lock(&list->lock);
    for (unsigned i = 0; i < list->count; i++) {
        const struct slow_request *request = &list->requests[i];

        for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
            fprintf(out, "%9s ",
                    request->layer_ns[layer] ? format_ns(request->layer_ns[layer]).text : "-");
        fprintf(out, "%5.1f s %8u  %-12s %s\n", (double)(monotonic_ns() - request->ended_ns) / 1e9,
                request->pid, prof_op_name(request->op), request->path);
    }
    pthread_mutex_unlock(&list->lock);
}

static json_t *request_json(const struct slow_request *request)
{
    /* clang-format off */
    return json_pack("{ss sI sf so ss}",
                     "op", prof_op_name(request->op),
                     "pid", (json_int_t)request->pid,
                     "ago_s", (double)(monotonic_ns() - request->ended_ns) / 1e9,
                     "layer_ns", layers_json(request->layer_ns),
                     "path", request->path);
    /* clang-format on */
}

json_t *slow_json(struct slow_list *list)
{
    json_t *requests = json_array();

    pthread_mutex_lock(&list->lock);
    for (unsigned i = 0; i < list->count; i++)
        requests = json_with_item(requests, request_json(&list->requests[i]));
    pthread_mutex_unlock(&list->lock);
    return requests;
}
