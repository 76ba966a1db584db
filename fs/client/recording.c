#include "fs/client/recording.h"

#include "base/json.h"
#include "fs/interface.h"
#include "prof/report/trace_events.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LINES_BYTES    ((size_t)1 << 20)
#define TIMELINE_BYTES (MAX_TIMED_REQUESTS * sizeof(struct timed_request))

static ssize_t read_more(struct recording *recording, size_t buffer_bytes)
{
    const ssize_t got = read(recording->fd, recording->buffer + recording->pending,
                             buffer_bytes - recording->pending);

    if (got < 0)
        return errno == EINTR ? 0 : -errno;
    recording->pending += (size_t)got;
    return got;
}

/* Passes on whole lines. */
static ssize_t drain_lines(struct recording *recording)
{
    const char dropped[] = "# dropped ";
    const ssize_t got = read_more(recording, LINES_BYTES);
    const char *line = recording->buffer, *end = line + recording->pending, *newline;

    if (got <= 0)
        return got;
    for (; (newline = memchr(line, '\n', (size_t)(end - line))); line = newline + 1) {
        if (strncmp(line, dropped, strlen(dropped)) == 0)
            recording->dropped += strtoull(line + strlen(dropped), NULL, 10);
        recording->events += *line >= '0' && *line <= '9';
    }
    fwrite(recording->buffer, 1, (size_t)(line - recording->buffer), recording->out);
    recording->pending = (size_t)(end - line);
    memmove(recording->buffer, line, recording->pending);
    return fflush(recording->out) == 0 ? got : -errno;
}

const struct recording_format trace_recording = {"measfs", CONTROL_TRACE_NAME, LINES_BYTES,
                                                 drain_lines, NULL};

/* Making JSON takes longer than serving a request, so it waits until the recording is over. */
static ssize_t collect_requests(struct recording *recording)
{
    const ssize_t got = read_more(recording, TIMELINE_BYTES);

    recording->events = recording->pending / sizeof(struct timed_request);
    recording->is_full = recording->pending == TIMELINE_BYTES;
    return got;
}

static int write_timeline(struct recording *recording)
{
    const struct timed_request *requests = (const void *)recording->buffer;
    uint64_t first = UINT64_MAX, last = 0;

    for (size_t i = 0; i < recording->events; i++) {
        if (requests[i].size != sizeof(*requests))
            return -EPROTO;
        first = requests[i].number < first ? requests[i].number : first;
        last = requests[i].number > last ? requests[i].number : last;
    }
    recording->dropped = recording->events ? last - first + 1 - recording->events : 0;
    return trace_events_write(
        requests, recording->events,
        json_pack("{so sI sb ss}", "mount", json_printable(recording->mount), "dropped",
                  (json_int_t)recording->dropped, "cut_short", recording->is_full, "note",
                  "Slices are measured in the daemon, and the gaps within a request are its own "
                  "work. The fuse and total figures in layer_ns also have the estimated time in "
                  "the kernel, which is not drawn. Under device=, backing is modelled."),
        recording->out);
}

const struct recording_format timeline_recording = {"chrome", CONTROL_TIMES_NAME, TIMELINE_BYTES,
                                                    collect_requests, write_timeline};
