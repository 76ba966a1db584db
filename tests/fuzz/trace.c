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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct trace trace;
    static struct trace_event event;
    char why[1024] = "";
    const struct complaint complaint = {"trace", why, sizeof(why)};
    FILE *in = size ? fmemopen((void *)data, size, "r") : NULL;
    int result = in ? trace_begin(&trace, in, &complaint) : 1;

    while (result == 0 && (result = trace_next(&trace, &event)) > 0) {
        require(event.action < TRACE_ACTIONS);
        require_beneath(event.path);
        if (event.action == TRACE_LINK || event.action == TRACE_RENAME)
            require_beneath(event.other);
        result = 0;
    }
    require(result >= 0 || strstr(why, "trace: line "));
    if (in)
        fclose(in);
    return 0;
}
