#include "fs/mount/senders.h"

#include "prof/clock.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/*
 * A process changes its name when it starts another program, mostly early in its life: a shell
 * opens the file for "cat > f" under its own name. So a name is trusted for a share of the time
 * that its thread has been known, within two limits. Starting a program takes longer than the
 * first.
 */
#define TRUSTED_SHARE    4
#define LEAST_TRUSTED_NS 200000
#define MOST_TRUSTED_NS  (100 * NS_PER_MS)

/* A thread's id that has not been seen for so long may have been given to another thread. */
#define FORGOTTEN_AFTER_NS NS_PER_S

static uint64_t ticks_in(uint64_t ns)
{
    return (uint64_t)((double)ns / prof_clock.ns_per_tick);
}

/* These two files take no lock that a process could hold while it waits for this mount. */
static bool read_proc(uint32_t id, const char *file, char *text, size_t size)
{
    char path[32];
    ssize_t got = -1;
    int fd;

    snprintf(path, sizeof(path), "/proc/%u/%s", id, file);
    fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        got = read(fd, text, size - 1);
        close(fd);
    }
    text[MAX(got, 0)] = '\0';
    return got > 0;
}

/* A thread can have a name of its own, but it is the command's that people know. */
static uint32_t process_of(uint32_t thread)
{
    const char key[] = "\nTgid:";
    char status[256];
    const char *found =
        read_proc(thread, "status", status, sizeof(status)) ? strstr(status, key) : NULL;

    return found ? (uint32_t)strtoul(found + strlen(key), NULL, 10) : thread;
}

const struct sender *sender_of(struct senders *senders, uint32_t thread, uint64_t now_ticks)
{
    struct sender *sender = &senders->by_thread[thread % SENDERS];
    char name[PROCESS_NAME_BYTES] = "";
    uint64_t trusted;

    if (sender->thread == thread && now_ticks < sender->good_until)
        return sender;
    if (sender->thread != thread || now_ticks - sender->good_until > ticks_in(FORGOTTEN_AFTER_NS))
        *sender = (struct sender){thread, process_of(thread), now_ticks, 0, "(unknown)"};
    if (read_proc(sender->process, "comm", name, sizeof(name))) {
        name[strlen(name) - (name[0] != '\0')] = '\0';
        memcpy(sender->name, name, sizeof(name));
    }
    trusted = (now_ticks - MIN(now_ticks, sender->first_seen)) / TRUSTED_SHARE;
    sender->good_until =
        now_ticks + MIN(MAX(trusted, ticks_in(LEAST_TRUSTED_NS)), ticks_in(MOST_TRUSTED_NS));
    return sender;
}
