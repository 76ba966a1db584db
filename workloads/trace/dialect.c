/* What the formats of block traces share. */
#include "workloads/trace/dialect.h"

#include "base/text.h"

#include <errno.h>
#include <sys/param.h>

int read_number(const char *text, const char *what, uint64_t max, uint64_t *number,
                struct error *error)
{
    return text_to_number(text, 0, max, number)
               ? 0
               : fail(error, -EINVAL, "%s should be a whole number up to %ju, not '%.80s'", what,
                      (uintmax_t)max, text);
}

uint64_t since_origin(struct reading *reading, uint64_t time)
{
    if (!reading->has_begun)
        reading->block.origin = time;
    reading->has_begun = true;
    return time - MIN(time, reading->block.origin);
}
