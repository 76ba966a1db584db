#include "workloads/load/parameters.h"

#include "base/text.h"

#include <string.h>

static const char *const syncing_names[] = {"", "end", "none", "each"};
static const char *const caching_names[] = {"", "direct", "cold", "warm"};

static unsigned index_of(const char *name, const char *const *names, unsigned count)
{
    while (--count > 0 && strcmp(name, names[count]) != 0)
        continue;
    return count;
}

const char *syncing_name(enum syncing sync)
{
    return syncing_names[sync];
}

const char *caching_name(enum caching cache)
{
    return caching_names[cache];
}

enum syncing syncing_named(const char *name)
{
    return index_of(name, syncing_names, COUNT_OF(syncing_names));
}

enum caching caching_named(const char *name)
{
    return index_of(name, caching_names, COUNT_OF(caching_names));
}
