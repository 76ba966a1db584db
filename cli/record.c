/* measfs record. */
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/common/output.h"
#include "fs/client/recording.h"
#include "workloads/load/job.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define POLL_NS (10 * NS_PER_MS)

/* Sets `*status` to the command's, if there is one. */
static int record(struct recording *recording, const struct recording_format *format,
                  char **command, uint64_t duration_ns, int *status)
{
    const uint64_t started_ns = monotonic_ns();
    /* The command's output goes to standard error, where it cannot get into the trace. */
    const struct process_setup setup = {
        .argv = (const char **)command, .output_fd = STDERR_FILENO, .is_users = true};
    const pid_t child = command[0] ? process_start(&setup) : 0;
    bool is_over = child < 0;
    ssize_t got = 0;

    while (got >= 0 && !is_over) {
        if (child && atomic_exchange(&job_is_interrupted, false))
            kill(child, SIGTERM);
        is_over = child ? process_has_ended(child) : job_is_interrupted;
        is_over |= duration_ns && monotonic_ns() - started_ns > duration_ns;
        is_over |= recording->is_full && !child;
        if (!is_over)
            sleep_for(POLL_NS);
        /* Bounded, so that a busy mount cannot keep us here. */
        for (int round = 0;
             round < 32 && !recording->is_full && (got = format->drain(recording)) > 0; round++)
            continue;
        /* The command goes on, but the mount need not record it. */
        if (recording->is_full)
            recording->fd = close_after(recording->fd, -1);
    }
    if (child < 0)
        log_line(LOG_ERR, "%s: %s", command[0], strerror(-child));
    *status = child > 0 && is_over ? process_wait(child, NULL) : child;
    return got < 0 ? (int)got : 0;
}

static int open_both_ends(struct recording *recording, const char *control_file,
                          const struct arguments *arguments, struct error *error)
{
    const char *mount = arguments->operands[0], *out = arguments->flags[FLAG_OUT];
    struct stat from, to;
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s/%s", mount, arguments->flags[FLAG_CONTROL], control_file);
    recording->fd = open(path, O_RDONLY | O_CLOEXEC);
    if (recording->fd < 0 && errno == ENOENT)
        return fail(error, -ENOENT, "%s: not the root of a measfs mount", mount);
    if (recording->fd < 0 && errno == ENODATA)
        return fail(error, -ENODATA, "%s: profiling is off, so no request would be timed", mount);
    recording->out = recording->fd >= 0 && out ? fopen(out, "ae") : stdout;
    if (recording->fd < 0 || !recording->out)
        return fail(error, -errno, "%s: %s", recording->fd < 0 ? mount : out,
                    errno == EBUSY ? "it is being recorded already" : strerror(errno));
    if (fstat(recording->fd, &from) == 0 && fstat(fileno(recording->out), &to) == 0 &&
        from.st_dev == to.st_dev)
        return fail(error, -EINVAL,
                    "the trace cannot be written into the mount, where it would record itself");
    /* Only now, so that a refusal costs no file its content. A pipe or device gives EINVAL. */
    if (out && ftruncate(fileno(recording->out), 0) != 0 && errno != EINVAL)
        return fail_errno(error, -errno, "%s", out);
    return 0;
}

static int run(const struct arguments *arguments)
{
    const char *name = arguments->flags[FLAG_FORMAT] ? arguments->flags[FLAG_FORMAT] : "measfs";
    const struct recording_format *format =
        strcmp(name, timeline_recording.name) == 0 ? &timeline_recording : &trace_recording;
    struct recording recording = {.mount = arguments->operands[0]};
    const char *duration = arguments->flags[FLAG_DURATION];
    struct error error;
    double seconds = 0;
    int err, status = 0;

    if (duration && (!text_to_real(duration, 1e-9, 1e6, &seconds) || arguments->operand_count > 1))
        return wrong_call(arguments->command,
                          "--duration needs a number of seconds, and no command");
    if (strcmp(name, format->name) != 0)
        return wrong_call(arguments->command, "--format is measfs or chrome, not '%s'", name);
    err = open_both_ends(&recording, format->control_file, arguments, &error);
    if (!err && !(recording.buffer = malloc(format->buffer_bytes)))
        err = fail(&error, -ENOMEM, "out of memory");
    if (err)
        return conclude(err, &error);
    stop_on_signals();
    log_line(LOG_INFO, "recording %s", arguments->operands[0]);
    err = record(&recording, format, arguments->operands + 1, (uint64_t)(seconds * NS_PER_S),
                 &status);
    close_after(recording.fd, 0);
    if (format->finish) {
        const int unwritten = format->finish(&recording);

        err = err ? err : unwritten;
    }
    free(recording.buffer);
    if (recording.is_full)
        log_line(LOG_WARNING, "a timeline holds the first %d requests only", MAX_TIMED_REQUESTS);
    if (recording.out != stdout && fclose(recording.out) != 0 && !err)
        err = -errno;
    log_line(err ? LOG_ERR : LOG_INFO, "recorded %ju events, dropped %ju%s%s",
             (uintmax_t)recording.events, (uintmax_t)recording.dropped,
             err ? "; stopped early: " : "", err ? strerror(-err) : "");
    if (status)
        log_line(LOG_ERR, "%s failed", arguments->operands[1]);
    return err || status ? STATUS_FAILED : STATUS_OK;
}

const struct command record_command = {
    .name = "record",
    .operands = "MOUNT [-- COMMAND...]",
    .summary = "capture a mount's operations as a trace or a timeline",
    .details = "Writes the operations that reach MOUNT to standard output, with paths and sizes\n"
               "but no data, until COMMAND ends, --duration is over, or Ctrl-C. Use cache=none\n"
               "to see every read.\n\n"
               "FORMAT is measfs, a trace for measfs replay, or chrome: a timeline of up to\n"
               "50,000 requests with their layers, which Perfetto opens.",
    .example = "measfs record /mnt --out untar.trace -- tar -C /mnt -xf linux.tar",
    .flags = TAKES(FLAG_FORMAT) | TAKES(FLAG_OUT) | TAKES(FLAG_DURATION) | TAKES(FLAG_CONTROL),
    .run = run,
};
