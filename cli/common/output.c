#include "cli/common/output.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "workloads/load/job.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

void print_line(const char *format, ...)
{
    char *raw, *line = NULL;
    va_list args;

    va_start(args, format);
    if (vasprintf(&raw, format, args) >= 0) {
        line = text_printable(raw);
        free(raw);
    }
    va_end(args);
    puts(line ? line : "(out of memory)");
    free(line);
}

int print_json(json_t *value)
{
    if (!value) {
        log_line(LOG_ERR, "out of memory");
        return STATUS_FAILED;
    }
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12));
    putchar('\n');
    json_decref(value);
    return STATUS_OK;
}

int conclude(int err, const struct error *error)
{
    if (err)
        log_line(LOG_ERR, "%s", error->text);
    return err ? STATUS_FAILED : STATUS_OK;
}

const char *explain(int err)
{
    switch (err) {
    case -ENOKEY:
        return "the mount is locked; measfs unlock unlocks it";
    case -EMEDIUMTYPE:
        return "not in a measfs mount";
    case -EBADFD:
        return "neither a regular file nor a directory";
    case -EDEADLK:
        return "it unlocks this mount, so encrypting it would lose the key";
    case -EBADMSG:
        return "damaged";
    case -ELOOP:
        return "nested more than 512 deep, or a loop of links";
    default:
        return strerror(-err);
    }
}

int open_made_directory(const char *path, struct error *error)
{
    int fd = mkdir(path, ACCESSPERMS) == 0 || errno == EEXIST
                 ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                 : -1;

    return fd < 0 ? fail_errno(error, -errno, "%s", path) : fd;
}

/* timeout(1) and a terminal that closes send several signals, and mean one. */
#define ONE_INTERRUPTION_NS (2 * NS_PER_S)

static void note_signal(int signal)
{
    static _Atomic uint64_t first_ns;
    const uint64_t now_ns = monotonic_ns();

    if (!atomic_exchange(&job_is_interrupted, true))
        first_ns = now_ns;
    else if (signal != SIGPIPE && first_ns && now_ns >= first_ns + ONE_INTERRUPTION_NS)
        job_is_abandoned = true;
}

void stop_on_signals(void)
{
    const struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART};

    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGHUP, &action, NULL);
    sigaction(SIGPIPE, &action, NULL);
}
