/* No path that comes out of the parser may lead upwards. */
#include "workloads/trace/trace.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

static void require_beneath(const char *path)
{
    char padded[PATH_MAX + 2];

    snprintf(padded, sizeof(padded), "/%s/", path);
    require(!strstr(padded, "/../") && !strstr(padded, "//"));
}

static int check_event(void *context, const struct trace_event *event, struct error *error)
{
    require(event->action < TRACE_ACTIONS);
    require_beneath(event->path);
    if (event->action == TRACE_LINK || event->action == TRACE_RENAME)
        require_beneath(event->other);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct trace_reader reader = {.visit = check_event};
    struct error error = {""};
    FILE *in = size ? fmemopen((void *)data, size, "r") : NULL;

    if (in) {
        require(trace_read(&reader, in, &error) == 0 || strstr(error.text, "line ") == error.text);
        fclose(in);
    }
    return 0;
}
