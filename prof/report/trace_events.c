#include "prof/report/trace_events.h"

#include "base/text.h"
#include "prof/report/report.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

/* A viewer groups threads by process, and all of them here are the daemon's. */
#define DAEMON 1

/* Microseconds, down to the nanosecond. */
#define DUMP_FLAGS (JSON_COMPACT | JSON_REAL_PRECISION(15))

/* Writes and frees `value`, which may be NULL for want of memory. */
static int put(const char *before, json_t *value, FILE *out)
{
    const int err = !value                                                         ? -ENOMEM
                    : fputs(before, out) < 0 || json_dumpf(value, out, DUMP_FLAGS) ? -errno
                                                                                   : 0;

    json_decref(value);
    return err;
}

static json_t *slice_json(const struct timed_request *request, const char *category,
                          const char *name, uint64_t began_ns, uint64_t ns)
{
    return json_pack("{ss ss ss si sI sf sf}", "ph", "X", "cat", category, "name",
                     name ? name : "?", "pid", DAEMON, "tid", (json_int_t)request->worker, "ts",
                     (double)began_ns / 1000, "dur", (double)ns / 1000);
}

static json_t *details_json(const struct timed_request *request)
{
    char *path = text_printable(request->path), *process = text_printable(request->process);
    /* clang-format off */
    json_t *details = json_pack("{ss ss sI sI sI sb so sb}",
                                "path", path,
                                "process", process,
                                "pid", (json_int_t)request->process_id,
                                "offset", (json_int_t)request->offset,
                                "bytes", (json_int_t)request->bytes,
                                "failed", request->has_failed,
                                "layer_ns", layers_json(request->layer_ns),
                                "all_layers_drawn", request->stretch_count <= MAX_STRETCHES);
    /* clang-format on */

    free(process);
    free(path);
    return details;
}

static int put_request(const struct timed_request *request, FILE *out)
{
    int err = put(",\n",
                  json_with(slice_json(request, "request", prof_op_name(request->op),
                                       request->began_ns, request->ended_ns - request->began_ns),
                            "args", details_json(request)),
                  out);

    for (size_t i = 0; !err && i < MIN(request->stretch_count, MAX_STRETCHES); i++)
        err = put(",\n",
                  slice_json(request, "layer",
                             prof_layer_name(request->stretches[i].layer % PROF_LAYERS),
                             request->stretches[i].began_ns, request->stretches[i].ns),
                  out);
    return err;
}

int trace_events_write(const struct timed_request *requests, size_t count, json_t *about, FILE *out)
{
    int err = put("{\"displayTimeUnit\":\"ns\",\"otherData\":", about, out);

    if (!err)
        err = put(",\"traceEvents\":[\n",
                  json_pack("{ss ss si s{ss}}", "ph", "M", "name", "process_name", "pid", DAEMON,
                            "args", "name", "measfs"),
                  out);
    for (size_t i = 0; !err && i < count; i++)
        err = put_request(&requests[i], out);
    if (!err && (fputs("\n]}\n", out) < 0 || fflush(out) != 0))
        err = -errno;
    return err;
}
