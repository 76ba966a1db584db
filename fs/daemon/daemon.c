#include "fs/daemon/daemon.h"

#include "crypto/secret.h"
#include "fs/daemon/background.h"
#include "fs/daemon/farewell.h"
#include "fs/daemon/idle.h"
#include "fs/daemon/loop.h"
#include "fs/daemon/session.h"
#include "fs/daemon/source_sync.h"
#include "fs/keys/default_key.h"
#include "fs/keys/unlock.h"
#include "fs/names/key_fit.h"
#include "fs/ops/ops.h"
#include "fs/ops/page_cache.h"
#include "fs/transport/visitor.h"

#include <errno.h>
#include <fuse_lowlevel.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define MAX_IDLE_DESCRIPTORS 4096

/* What only the main thread uses. */
struct daemon {
    bool foreground;
    struct farewell farewell;
    struct source_sync source_sync;
};

/* Raises the limit on descriptors, and returns how many may be kept for unused inodes. */
static size_t claim_descriptors(void)
{
    struct rlimit limit = {0};
    size_t idle;

    getrlimit(RLIMIT_NOFILE, &limit);
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        limit.rlim_cur = limit.rlim_max;
    idle = MIN(limit.rlim_cur / 4, (rlim_t)MAX_IDLE_DESCRIPTORS);
    /* Once there are threads, each doubling of the kernel's table waits many milliseconds. */
    close(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, (int)idle));
    return idle;
}

/* Returns a descriptor that reports the signals that end the daemon. Threads inherit the mask. */
static int catch_signals(void)
{
    sigset_t ending;
    int fd;

    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGIO, SIG_IGN);
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &ending, NULL);
    fd = signalfd(-1, &ending, SFD_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static int write_back_kernel_cache(const void *mountpoint)
{
    int fd = open(mountpoint, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 || syncfs(fd) != 0 ? -errno : 0;
}

/* syncfs() is the fast way. Going file by file also works for a mount that was detached. */
static void flush_kernel_cache(struct request *req, struct mount *mount)
{
    int err;

    mount->is_stopping = true;
    if (session_is_attached(req, mount))
        visit_mount(write_back_kernel_cache, mount->mountpoint);
    err = page_cache_write_back_all(req, mount);
    if (err)
        log_line(LOG_WARNING, "cannot flush %s: %s", mount->mountpoint, strerror(-err));
}

/* A helper whose unmount was the last one gets its answer at the end of daemon_run(). */
static void attend_helper(struct request *req, const struct mount *mount, struct daemon *daemon)
{
    const int caller = farewell_attend(&daemon->farewell);
    struct farewell_answer answer = {.stays = true};

    if (!session_is_connected(mount))
        return;
    farewell_confirm_calls(&daemon->farewell);
    if (caller < 0)
        return;
    answer.result = source_sync_run(req, &daemon->source_sync, &answer.error);
    farewell_answer_one(&daemon->farewell, caller, &answer);
}

/* The mount is of use without it, and the helper then syncs the source by itself. */
static void listen_for_helpers(const struct mount *mount, struct daemon *daemon)
{
    const int err = farewell_listen(&daemon->farewell, mount->backing.own_device);

    if (err)
        log_line(LOG_WARNING, "umount will not wait for this daemon: cannot listen on a socket: %s",
                 strerror(-err));
}

/* Keeps the timeline meanwhile. True if a signal ended the wait, with the mount still there. */
static bool await_end(struct request *req, struct mount *mount, struct daemon *daemon,
                      int signal_fd, int idle_fd)
{
    struct pollfd events[] = {{.fd = loop_ended_fd(mount->loop), .events = POLLIN},
                              {.fd = signal_fd, .events = POLLIN},
                              {.fd = mount->observers.profiler.wake_fd, .events = POLLIN},
                              {.fd = idle_fd, .events = POLLIN},
                              {.fd = daemon->farewell.events_fd, .events = POLLIN}};
    uint64_t due_ns = monotonic_ns() + TIMELINE_INTERVAL_MS * NS_PER_MS;
    int due_ms = TIMELINE_INTERVAL_MS;

    while (TEMP_FAILURE_RETRY(poll(events, COUNT_OF(events), due_ms)) >= 0 && !events[0].revents &&
           !events[1].revents) {
        if (events[3].revents) {
            idle_check(req, mount, idle_fd);
            /* It may have met a hidden name, and locking by command does not wipe this thread. */
            secret_wipe_traces();
        }
        if (events[4].revents)
            attend_helper(req, mount, daemon);
        if (events[3].revents || events[4].revents) {
            due_ms = due_ms < 0 ? -1 : (int)((due_ns - MIN(due_ns, monotonic_ns())) / NS_PER_MS);
        } else {
            session_stay_listed(req, mount);
            due_ms = profiler_tick(&mount->observers.profiler);
            due_ns = monotonic_ns() + (uint64_t)MAX(due_ms, 0) * NS_PER_MS;
        }
    }
    return !events[0].revents;
}

static void announce(const struct mount *mount, const char *key_note, bool foreground)
{
    const struct source *source = &mount->store.source;

    if (!foreground && mount->is_locked)
        log_line(LOG_WARNING, "%s is %s", source->path, key_note);
    if (!foreground)
        background_ready();
    log_line(LOG_INFO, "mounted %s on %s; key: %s", source->path, mount->mountpoint, key_note);
}

static int serve(struct request *req, struct mount *mount, int signal_fd, struct daemon *daemon,
                 struct error *error)
{
    struct loop *loop;
    char key_note[KEY_NOTE_BYTES];
    int err, loop_err, idle_fd = -1;

    /* Once requests are served, the keys can change under this thread. */
    source_describe_key(&mount->store.source, key_note);
    err = loop_start(mount, &loop);
    if (err)
        return fail_errno(error, err, "cannot serve %s", mount->mountpoint);
    /* transport=kernel has to fail now if it is going to. */
    if (mount->options.profile == PROFILE_ON || mount->options.transport == TRANSPORT_KERNEL)
        err = profiler_calibrate(&mount->observers.profiler, &mount->options, mount->mountpoint,
                                 error);
    if (!err && (err = idle_start(mount, &idle_fd)))
        fail_errno(error, err, "idle");
    if (!err)
        listen_for_helpers(mount, daemon);
    if (!err && !mount->is_stopping)
        announce(mount, key_note, daemon->foreground);

    /* This thread has unlocked the source, and may have finished conversions. */
    request_wipe(req);
    mount->was_signalled = !err && await_end(req, mount, daemon, signal_fd, idle_fd);
    farewell_stop_listening(&daemon->farewell);
    backing_close(req, idle_fd);
    if (mount->was_signalled)
        flush_kernel_cache(req, mount);
    loop_err = loop_finish(loop);
    notifier_stop(&mount->notifier);
    return loop_err ? fail_errno(error, loop_err, "the connection to the kernel failed") : err;
}

static int connect_and_serve(struct request *req, struct mount *mount, int signal_fd,
                             struct daemon *daemon, struct error *error)
{
    int err = backing_avoid_mount(req, mount->mountpoint, mount->store.source.root_fd);

    if (!err)
        err = backing_take_working_directory(&mount->backing);
    if (err)
        return fail_errno(error, err, "cannot serve %s", mount->mountpoint);
    err = handshake(&mount->connection, fuse_session_fd(mount->session), mount->backing.own_device,
                    &mount->options, error);
    if (!err)
        err = serve(req, mount, signal_fd, daemon, error);
    connection_release(&mount->connection);
    backing_leave_working_directory(&mount->backing);
    return err;
}

static int mount_and_serve(struct request *req, struct mount *mount, struct daemon *daemon,
                           struct error *error)
{
    int signal_fd = catch_signals();
    int err = signal_fd < 0 ? fail_errno(error, signal_fd, "cannot catch signals") : 0;

    if (!err)
        err = source_sync_open(req, &daemon->source_sync, &mount->store, error);
    if (!err)
        err = session_mount(req, mount, error);
    if (!err) {
        err = connect_and_serve(req, mount, signal_fd, daemon, error);
        session_unmount(req, mount);
    }
    if (signal_fd >= 0)
        close(signal_fd);
    return err;
}

static int run_on_store(struct request *req, struct mount *mount, int covered_fd,
                        struct daemon *daemon, struct error *error)
{
    int err = node_table_init(req, &mount->store, covered_fd, claim_descriptors());

    if (err)
        return fail_errno(error, err, "source %s", mount->store.source.path);
    inode_numbers_init(&mount->numbers, mount->nodes.root->dev);
    mount->is_locked = mount->store.source.keyed && !mount->store.source.keyring;
    mount->store.passes_through = mount->options.passthrough;
    clock_gettime(CLOCK_REALTIME, &mount->started);
    umask(0);
    mount->uid = geteuid();
    mount->gid = getegid();
    pthread_mutex_init(&mount->handles_lock, NULL);
    vacancies_init(&mount->vacancies);

    err = mount_and_serve(req, mount, daemon, error);

    free_unreleased_handles(mount);
    free_unreleased_listings(req, mount);
    vacancies_destroy(&mount->vacancies);
    pthread_mutex_destroy(&mount->handles_lock);
    inode_numbers_destroy(&mount->numbers);
    node_table_destroy(req);
    return err;
}

static int prepare_process(const struct options *options, struct error *error)
{
    int err = secret_init();

    if (options->passthrough && geteuid() != 0)
        return fail(error, -EPERM, "passthrough: the kernel grants it to root only");
    if (gcm_library_refusal(options->crypto))
        return fail(error, -EOPNOTSUPP, "crypto=ipsec-mb: %s",
                    gcm_library_refusal(options->crypto));
    if (err)
        return fail_errno(error, err, "cannot set up memory for keys");
    prof_clock_init(options->clock == CLOCK_AUTO);
    return 0;
}

/* A secret for a source without keys is either for its first key, or for keys that a copy lacks. */
static int check_key_store(struct request *req, const struct mount *mount, struct error *error)
{
    const struct source *source = &mount->store.source;

    if (!source->keyed && credential_is_given(mount->options.store.credential))
        return key_fit_refuse_lost_store(req, source, error);
    return source->keyed && source->keyring ? key_fit_refuse_wrong_store(req, source, error) : 0;
}

static int choose_engine(struct request *req, struct mount *mount, struct error *error)
{
    int err = backing_choose_engine(req, mount->options.io, mount->store.direct,
                                    mount->store.source.root_fd);

    if (err)
        return fail(error, err,
                    "io=uring: the kernel refuses io_uring (%s); use io=auto or io=sync",
                    strerror(-err));
    return 0;
}

/* `err` is the outcome so far. A failed sync takes its place, since that is about the data. */
static int take_leave(struct request *req, struct daemon *daemon, int err, struct error *error)
{
    struct farewell_answer answer = {0};

    answer.result = source_sync_run(req, &daemon->source_sync, &answer.error);
    source_sync_close(req, &daemon->source_sync);
    farewell_answer_all(&daemon->farewell, &answer);
    if (!answer.result)
        return err;
    if (err)
        log_line(LOG_ERR, "%s", error->text);
    *error = answer.error;
    return answer.result;
}

int daemon_run(struct request *req, struct mount *mount, const struct daemon_config *config,
               struct error *error)
{
    struct daemon daemon = {config->foreground, NO_FAREWELL, NO_SOURCE_SYNC};
    int err = prepare_process(&mount->options, error);
    int covered_fd = err ? err : session_open_mountpoint(req, mount, config->mountpoint, error);

    if (covered_fd < 0)
        return covered_fd;
    req->ciphers.library = mount->options.crypto;
    err = store_open(req, &mount->store, &mount->options.store, error);
    if (default_key_is_within(mount->store.source.default_key_dir, mount->mountpoint))
        mount->store.source.holds_default_key_dir = true;
    if (source_hides_names(&mount->store.source))
        secret_wipe_what_is_freed();
    /* Only now: the key may have come through one of them. */
    if (!config->foreground)
        background_shed_descriptors(req);
    if (!err)
        err = check_key_store(req, mount, error);
    if (!err)
        err = choose_engine(req, mount, error);
    if (!err) {
        store_recover(req, &mount->store);
        format_cache_open(req, &mount->store.formats);
        err = profiler_init(&mount->observers.profiler, &mount->backing, &mount->options,
                            mount->store.source.path, error);
    }
    if (!err)
        err = run_on_store(req, mount, covered_fd, &daemon, error);
    store_close(req, &mount->store);
    /* After the source is free for the next mount: detaching from the kernel takes a while. */
    trial_destroy(&mount->observers.trial);
    profiler_destroy(&mount->observers.profiler);
    close(covered_fd);
    return take_leave(req, &daemon, err, error);
}
