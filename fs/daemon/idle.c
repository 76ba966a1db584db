/*
 * A mount is idle when no request has come for a while. But a program can go on reading an open
 * file from the kernel's cache and send none. So after a short rest the cached pages of open
 * encrypted files are dropped, and the time counts from then: whoever still reads has to ask again.
 */
#include "fs/daemon/idle.h"

#include "base/clock.h"
#include "base/log.h"
#include "fs/ops/keys.h"
#include "fs/ops/page_cache.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/timerfd.h>

/* That rest is so small a part of the idle time, and the lock comes at most that much later. */
#define RESTS_IN_IDLE_TIME 8

/* After a file that is open for writing has been in the way. */
#define RETRY_NS (10 * NS_PER_S)

/* Setting the timer also takes back its last expiry. */
static void wake_at(int timer_fd, uint64_t ns)
{
    const struct itimerspec when = {.it_value = {(time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S)}};

    timerfd_settime(timer_fd, TFD_TIMER_ABSTIME, &when, NULL);
}

int idle_start(struct mount *mount, int *timer_fd)
{
    *timer_fd = mount->options.idle_s ? timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC) : -1;
    if (*timer_fd < 0)
        return mount->options.idle_s ? -errno : 0;
    mount->idle.last_use_ns = boot_ns();
    wake_at(*timer_fd, mount->idle.last_use_ns);
    return 0;
}

/* Returns when to look again. */
static uint64_t try_to_lock(struct request *req, struct mount *mount, uint64_t idle_ns)
{
    struct error error;
    const int err = keys_lock(req, mount, &error);

    /* The cause may have a hidden name in it, which must not reach the log. */
    if (err && !mount->idle.has_logged_refusal)
        log_line(LOG_NOTICE, "%s is idle, but cannot be locked yet: %s", mount->mountpoint,
                 source_hides_names(&mount->store.source) ? "measfs status says why" : error.text);
    mount->idle.has_logged_refusal = err != 0;
    return boot_ns() + MIN(idle_ns, RETRY_NS);
}

/* Likewise. */
static uint64_t check(struct request *req, struct mount *mount)
{
    const uint64_t idle_ns = mount->options.idle_s * NS_PER_S;
    const uint64_t rest_ns = idle_ns / RESTS_IN_IDLE_TIME;
    struct idleness *idle = &mount->idle;
    uint64_t last_use_ns, now_ns;

    if (idle->uses_under_way || !mount->store.source.keyed || mount->is_locked)
        return boot_ns() + rest_ns;
    last_use_ns = idle->last_use_ns;
    now_ns = boot_ns();
    if (now_ns < last_use_ns + rest_ns)
        return last_use_ns + rest_ns;
    if (idle->unused_since_ns < last_use_ns) {
        idle->unused_since_ns = page_cache_drop_open_secrets(req, mount) ? now_ns : last_use_ns;
        idle->has_logged_refusal = false;
    }
    if (now_ns < idle->unused_since_ns + idle_ns)
        return MIN(idle->unused_since_ns + idle_ns, now_ns + rest_ns);
    return try_to_lock(req, mount, idle_ns);
}

void idle_check(struct request *req, struct mount *mount, int timer_fd)
{
    wake_at(timer_fd, check(req, mount));
}
