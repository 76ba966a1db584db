#include "workloads/trace/order.h"

#include "base/hash.h"

#include <stdlib.h>
#include <string.h>

/* What an action does to its path. */
enum effect {
    LOOKS,
    READS,
    WRITES,
    SYNCS,
    RESIZES,
    SETS_ATTRIBUTES,
    CHANGES_NAME,
    CLOSES,
};

static enum effect effect_of(enum trace_action action)
{
    switch (action) {
    case TRACE_OPEN:
    case TRACE_STAT:
    case TRACE_STATDIR:
    case TRACE_READDIR:
        return LOOKS;
    case TRACE_READ:
        return READS;
    case TRACE_WRITE:
        return WRITES;
    case TRACE_FSYNC:
    case TRACE_FDATASYNC:
        return SYNCS;
    case TRACE_TRUNCATE:
    case TRACE_FALLOCATE:
        return RESIZES;
    case TRACE_CHMOD:
    case TRACE_UTIME:
        return SETS_ATTRIBUTES;
    case TRACE_CLOSE:
        return CLOSES;
    default:
        return CHANGES_NAME;
    }
}

bool operation_from_event(struct operation *operation, const struct trace_event *event)
{
    char *path = malloc(strlen(event->path) + strlen(event->other) + 2);
    char *other = path ? stpcpy(path, event->path) + 1 : NULL;

    if (!path)
        return false;
    stpcpy(other, event->other);
    *operation = (struct operation){
        event->action,  event->at_us,
        event->took_us, {event->numbers[0], event->numbers[1], event->numbers[2]},
        path,           other};
    return true;
}

/* A symlink's target is only text. */
static const char *second_path(const struct operation *operation)
{
    return operation->action == TRACE_LINK || operation->action == TRACE_RENAME ? operation->other
                                                                                : NULL;
}

static uint64_t bit_of(uint64_t hash)
{
    return UINT64_C(1) << (hash ^ hash >> 32) % 64;
}

static void sign(struct signature *signature, const char *path)
{
    uint64_t hash = EMPTY_HASH;

    for (; *path; path++) {
        signature->above |= *path == '/' ? bit_of(hash) : 0;
        hash = hash_bytes(hash, path, 1);
    }
    signature->own |= bit_of(hash);
}

struct signature signature_of(const struct operation *operation)
{
    struct signature signature = {0};

    sign(&signature, operation->path);
    if (second_path(operation))
        sign(&signature, second_path(operation));
    signature.changed = effect_of(operation->action) == CHANGES_NAME ? signature.own : 0;
    return signature;
}

bool is_at_or_below(const char *path, const char *directory)
{
    const size_t length = strlen(directory);

    return strncmp(path, directory, length) == 0 && (path[length] == '\0' || path[length] == '/');
}

static bool uses(const struct operation *operation, const char *name)
{
    return name && (is_at_or_below(operation->path, name) ||
                    (second_path(operation) && is_at_or_below(second_path(operation), name)));
}

static bool changes_a_name_of(const struct operation *changer, const struct operation *user)
{
    return effect_of(changer->action) == CHANGES_NAME &&
           (uses(user, changer->path) || uses(user, second_path(changer)));
}

static bool overlap(const uint64_t a[2], const uint64_t b[2])
{
    return a[0] < b[0] + b[1] && b[0] < a[0] + a[1];
}

static bool touches_content(enum effect effect)
{
    return effect == READS || effect == WRITES || effect == SYNCS || effect == RESIZES;
}

/* For two operations on one file, neither of which changes its name. */
static bool must_follow_on_file(const struct operation *later, const struct operation *earlier)
{
    const enum effect second = effect_of(later->action), first = effect_of(earlier->action);

    if (second == CLOSES)
        return true;
    if (first == SETS_ATTRIBUTES || second == SETS_ATTRIBUTES)
        return first == second;
    if (!touches_content(first) || !touches_content(second))
        return false;
    if (first == RESIZES || second == RESIZES)
        return true;
    if (second == SYNCS)
        return first == WRITES;
    /* A trace has no locks, but a writer that began after another's sync mostly waited for one. */
    if (first == SYNCS)
        return second == WRITES && earlier->at_us + earlier->took_us <= later->at_us;
    return (first == WRITES || second == WRITES) && overlap(later->numbers, earlier->numbers);
}

bool must_follow(const struct operation *later, const struct operation *earlier)
{
    /* Nobody waits for a close, which the kernel may also send long after it happened. */
    if (earlier->action == TRACE_CLOSE)
        return false;
    return changes_a_name_of(later, earlier) || changes_a_name_of(earlier, later) ||
           (strcmp(later->path, earlier->path) == 0 && must_follow_on_file(later, earlier));
}
