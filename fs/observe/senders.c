#include "fs/observe/senders.h"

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
 * that it has been known, within two limits. Starting a program takes longer than the
 * first.
 */
#define TRUSTED_SHARE    4
#define LEAST_TRUSTED_NS 200000
#define MOST_TRUSTED_NS  (100 * NS_PER_MS)

/* An id that has not been seen for so long may have been given to someone else. */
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

static bool is_long_past(uint64_t then_ticks, uint64_t now_ticks)
{
    return now_ticks > then_ticks + ticks_in(FORGOTTEN_AFTER_NS);
}

static void learn_thread(struct known_thread *known, uint32_t thread, uint64_t now_ticks)
{
    if (known->id != thread || is_long_past(known->last_seen, now_ticks))
        known->process = process_of(thread);
    known->id = thread;
    known->last_seen = now_ticks;
}

static void learn_process(struct known_process *known, uint32_t process, uint64_t now_ticks)
{
    char name[PROCESS_NAME_BYTES] = "";
    uint64_t trusted;

    if (known->sender.process == process && now_ticks < known->good_until)
        return;
    if (known->sender.process != process || is_long_past(known->good_until, now_ticks)) {
        known->sender = (struct sender){process, "(unknown)"};
        known->first_seen = now_ticks;
    }
    if (read_proc(process, "comm", name, sizeof(name))) {
        name[strlen(name) - (name[0] != '\0')] = '\0';
        memcpy(known->sender.name, name, sizeof(name));
    }
    trusted = (now_ticks - MIN(now_ticks, known->first_seen)) / TRUSTED_SHARE;
    known->good_until =
        now_ticks + MIN(MAX(trusted, ticks_in(LEAST_TRUSTED_NS)), ticks_in(MOST_TRUSTED_NS));
}

static bool take(atomic_bool *is_taken)
{
    return !atomic_exchange_explicit(is_taken, true, memory_order_acquire);
}

static void give_back(atomic_bool *is_taken)
{
    atomic_store_explicit(is_taken, false, memory_order_release);
}

static uint32_t known_process_of(struct senders *senders, uint32_t thread, uint64_t now_ticks)
{
    struct known_thread *known = &senders->threads[thread % SENDER_PLACES];
    uint32_t process;

    if (!take(&known->is_taken))
        return process_of(thread);
    learn_thread(known, thread, now_ticks);
    process = known->process;
    give_back(&known->is_taken);
    return process;
}

struct sender sender_of(struct senders *senders, uint32_t thread, uint64_t now_ticks)
{
    const uint32_t process = known_process_of(senders, thread, now_ticks);
    struct known_process own = {0}, *known = &senders->processes[process % SENDER_PLACES];
    struct sender sender;

    if (!take(&known->is_taken))
        known = &own;
    learn_process(known, process, now_ticks);
    sender = known->sender;
    give_back(&known->is_taken);
    return sender;
}
