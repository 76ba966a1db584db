/* Which operations of a trace have to keep their order, although different threads made them. */
#pragma once

#include "workloads/trace/event.h"

#include <stddef.h>

/* An event without the room for two of the longest paths. */
struct operation {
    enum trace_action action;
    uint64_t at_us;
    uint64_t took_us;
    uint64_t numbers[3];
    char *path;        /* holds `other` too, and is to be freed */
    const char *other; /* empty unless the action has one */
};

/* One bit for each path, by its hash. Most pairs of operations can be told apart by these alone. */
struct signature {
    uint64_t own;     /* the paths that it uses */
    uint64_t changed; /* the same if it makes, moves or removes them; else 0 */
    uint64_t above;   /* the directories that they are in */
};

/* False without memory. */
bool operation_from_event(struct operation *operation, const struct trace_event *event);

struct signature signature_of(const struct operation *operation);

/* If not, must_follow() is false. */
static inline bool may_be_related(const struct signature *a, const struct signature *b)
{
    return (a->own & b->own) | (a->changed & b->above) | (b->changed & a->above);
}

/* Whether `later` may begin only when `earlier`, which stands before it in the trace, has ended. */
bool must_follow(const struct operation *later, const struct operation *earlier);

/* Whether `path` is `directory` or lies below it. Both are a trace's. */
bool is_at_or_below(const char *path, const char *directory);
