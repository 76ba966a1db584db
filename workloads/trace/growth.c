#include "workloads/trace/growth.h"

#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define MAX_FILES 250000

/* More than any disk holds, and little enough that the sum for all files cannot overflow. */
#define MAX_WRITTEN (UINT64_C(1) << 45)

struct made_file {
    const char *path; /* first, so that a path alone can be the key of a search */
    struct filling filling;
    char bytes[];
};

void filling_note(struct filling *filling, const struct trace_event *event)
{
    const uint64_t *numbers = event->numbers;

    if (event->action == TRACE_WRITE ||
        (event->action == TRACE_FALLOCATE &&
         (numbers[2] | FALLOC_FL_KEEP_SIZE) == FALLOC_FL_KEEP_SIZE)) {
        filling->end = MAX(filling->end, numbers[0] + numbers[1]);
        filling->written = MIN(filling->written + numbers[1], MAX_WRITTEN);
    } else if (event->action == TRACE_TRUNCATE) {
        filling->end = MIN(filling->end, numbers[0]);
        filling->written = MIN(filling->written, numbers[0]);
    } else if (event->action == TRACE_FALLOCATE) {
        filling->written = filling_bytes(*filling) - MIN(filling_bytes(*filling), numbers[1]);
    }
}

uint64_t filling_bytes(struct filling filling)
{
    return MIN(filling.end, filling.written);
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static struct made_file *find(struct growth *growth, const char *path)
{
    struct made_file **found = tfind(&path, &growth->files, compare_paths);

    return found ? *found : NULL;
}

static void forget(struct growth *growth, struct made_file *file)
{
    if (!file)
        return;
    growth->bytes -= MIN(growth->bytes, filling_bytes(file->filling));
    growth->count--;
    tdelete(file, &growth->files, compare_paths);
    free(file);
}

static void remember(struct growth *growth, const char *path, struct filling filling)
{
    const size_t size = strlen(path) + 1;
    struct made_file *file;

    forget(growth, find(growth, path));
    file = growth->count < MAX_FILES ? malloc(sizeof(*file) + size) : NULL;
    if (file)
        *file = (struct made_file){file->bytes, filling};
    if (file && memcpy(file->bytes, path, size) && tsearch(file, &growth->files, compare_paths)) {
        growth->bytes += filling_bytes(filling);
        growth->count++;
    } else {
        free(file);
    }
}

void growth_note(struct growth *growth, const struct trace_event *event)
{
    struct made_file *file = find(growth, event->path);
    const struct filling filling = file ? file->filling : (struct filling){0};

    if (event->action == TRACE_CREATE && !file) {
        remember(growth, event->path, filling);
    } else if (event->action == TRACE_UNLINK || event->action == TRACE_RENAME) {
        /* It may be one of ours under a path that we do not know. */
        if (!file && growth->may_have_lost_files && event->action == TRACE_UNLINK)
            growth->bytes -= MIN(growth->bytes, growth->largest_bytes);
        growth->may_have_lost_files |= !file && event->action == TRACE_RENAME;
        forget(growth, file);
        if (event->action == TRACE_RENAME)
            remember(growth, event->other, filling);
    } else if (file) {
        filling_note(&file->filling, event);
        growth->bytes -= MIN(growth->bytes, filling_bytes(filling));
        growth->bytes += filling_bytes(file->filling);
        growth->largest_bytes = MAX(growth->largest_bytes, filling_bytes(file->filling));
        growth->peak_bytes = MAX(growth->peak_bytes, growth->bytes);
    }
}

void growth_release(struct growth *growth)
{
    tdestroy(growth->files, free);
    growth->files = NULL;
}
