#include "workloads/load/program.h"

#include "base/files.h"
#include "workloads/load/children.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define TENDING_MS 20

/* How much of the output an error shows. */
#define LAST_LINES 5
#define LAST_BYTES ((size_t)1000)

static size_t size_of(int fd)
{
    struct stat attr;

    return fstat(fd, &attr) == 0 ? (size_t)attr.st_size : 0;
}

/* It is not in the terminal's foreground, so the kernel stops it if it asks for a password, say. */
static bool waits_for_terminal(pid_t child)
{
    siginfo_t stopped = {0};

    return waitid(P_PID, (id_t)child, &stopped, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
           stopped.si_code == CLD_STOPPED &&
           (stopped.si_status == SIGTTIN || stopped.si_status == SIGTTOU);
}

/* Returns the child's status, or a negative errno, which is -ENOTTY if it wanted the terminal. */
static int await_end(pid_t child, int log_fd, const atomic_bool *stop)
{
    for (bool has_ended = false; !has_ended && !*stop;) {
        has_ended = process_ends_within(child, TENDING_MS);
        if (waits_for_terminal(child)) {
            kill(-child, SIGKILL);
            process_wait(child, NULL);
            return -ENOTTY;
        }
        /* A script that stops a server waits until that is gone, and a zombie is not. */
        children_reap(child);
        if (size_of(log_fd) > TRANSCRIPT_BYTES)
            fallocate(log_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                      (off_t)(size_of(log_fd) - TRANSCRIPT_BYTES));
    }
    return process_wait(child, stop);
}

/* It is mapped, because reading it would count among the bytes that the program moved. */
static struct transcript transcript_of(int log_fd)
{
    const size_t size = size_of(log_fd), kept = MIN(size, TRANSCRIPT_BYTES);
    char *mapping = size ? mmap(NULL, size, PROT_READ, MAP_SHARED, log_fd, 0) : MAP_FAILED;

    if (mapping == MAP_FAILED)
        return (struct transcript){.end.bytes = ""};
    return (struct transcript){{mapping + size - kept, kept}, size, mapping};
}

void transcript_release(struct transcript *transcript)
{
    if (transcript->mapping)
        munmap(transcript->mapping, transcript->printed_bytes);
    transcript->mapping = NULL;
}

static int explain_failure(int status, struct text output, struct error *error)
{
    const size_t size = MIN(output.size, LAST_BYTES);
    struct text rest = {output.bytes + output.size - size, size}, line, last[LAST_LINES];
    char lines[LAST_BYTES + LAST_LINES * sizeof(" | ")] = "", *end = lines;
    size_t count = 0;

    while (text_next_line(&rest, &line))
        if (text_trimmed(line).size)
            last[count++ % LAST_LINES] = text_trimmed(line);
    for (size_t i = count - MIN(count, LAST_LINES); i < count; i++)
        end += sprintf(end, "%s%.*s", end > lines ? " | " : "", (int)last[i % LAST_LINES].size,
                       last[i % LAST_LINES].bytes);
    return fail(error, PROGRAM_FAILED, "its program failed with status %d%s%s, %s%s", status,
                status > PROCESS_SIGNALLED ? ", which stands for the signal " : "",
                status > PROCESS_SIGNALLED ? strsignal(status - PROCESS_SIGNALLED) : "",
                count ? "after these last lines: " : "and gave no reason", lines);
}

int program_run(struct process_setup setup, bool drops_output, const atomic_bool *stop,
                struct transcript *transcript, struct error *error)
{
    const int log_fd = memfd_create("output", MFD_CLOEXEC);
    pid_t child;
    int status;

    *transcript = (struct transcript){.end.bytes = ""};
    /* Processes that share the file would otherwise write over each other. */
    if (log_fd < 0 || fcntl(log_fd, F_SETFL, O_APPEND) != 0)
        return close_after(log_fd, fail_errno(error, -errno, "cannot keep a program's output"));
    setup.error_fd = log_fd;
    if (!setup.output_fd && !drops_output)
        setup.output_fd = log_fd;
    child = process_start(&setup);
    status = child < 0 ? child : await_end(child, log_fd, stop);
    *transcript = transcript_of(log_fd);
    close(log_fd);
    if (status == -ENOTTY)
        return fail(error, status, "its program tried to use the terminal, which it cannot have");
    if (status < 0)
        return fail_errno(error, status, "%s", setup.argv[0]);
    return status ? explain_failure(status, transcript->end, error) : 0;
}
