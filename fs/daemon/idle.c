#include "fs/daemon/idle.h"

#include "fs/ops/keys.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/timerfd.h>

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
    mount->last_use_ns = boot_ns();
    wake_at(*timer_fd, mount->last_use_ns + mount->options.idle_s * NS_PER_S);
    return 0;
}

void idle_check(struct request *req, struct mount *mount, int timer_fd)
{
    const struct source *source = &mount->store.source;
    const uint64_t idle_ns = mount->options.idle_s * NS_PER_S, now = boot_ns();
    uint64_t next = mount->last_use_ns + idle_ns;
    struct error error;

    if (next <= now) {
        const bool was_told = now - next > MIN(idle_ns, RETRY_NS);
        const int err = source->keyed && !mount->is_locked ? keys_lock(req, mount, &error) : 0;

        if (err && !was_told)
            log_line(LOG_NOTICE, "%s is idle, but cannot be locked yet: %s", mount->mountpoint,
                     source_hides_names(source) ? strerror(-err) : error.text);
        next = boot_ns() + (err ? MIN(idle_ns, RETRY_NS) : idle_ns);
    }
    wake_at(timer_fd, next);
}
