#include "fs/observe/profiler.h"

#include "base/log.h"
#include "crypto/registers.h"
#include "crypto/secret.h"
#include "fs/format/content.h"
#include "fs/protocol/ids.h"
#include "fs/transport/calibration.h"
#include "prof/transport/sampler.h"

#include <errno.h>
#include <math.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

/* The fastest of a few rounds over one block, under a key that is thrown away. 0 on failure. */
static double measure_cipher(block_cipher *encrypt, enum gcm_library library)
{
    enum {
        ROUNDS = 8,
        BLOCKS = 8
    };
    uint8_t content[BLOCK_BYTES] = {0}, stored[MAX_STORED_BLOCK], bytes[FILE_KEY_BYTES];
    struct file_key *key = random_bytes(bytes, sizeof(bytes)) ? NULL : file_key_new(bytes);
    uint64_t best = key ? UINT64_MAX : 0;
    struct cipher_state ciphers = {.library = library};

    for (unsigned round = 0; key && round < ROUNDS; round++) {
        uint64_t started = prof_ticks(), took;

        for (unsigned block = 0; block < BLOCKS; block++)
            encrypt(&ciphers, key, block, content, sizeof(content), stored);
        took = prof_ticks_since(started);
        best = MIN(best, took);
    }
    cipher_state_release(&ciphers);
    file_key_free(key);
    return (double)prof_ticks_to_ns(best) / (BLOCKS * BLOCK_BYTES);
}

static unsigned count_cores(void)
{
    cpu_set_t allowed;

    return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? (unsigned)CPU_COUNT(&allowed) : 1;
}

int profiler_set_device(struct profiler *profiler, const char *name_or_path, struct error *error)
{
    struct device_profile profile;
    const bool is_none = strcasecmp(name_or_path, "none") == 0;
    int err = is_none ? 0 : device_profile_load(&profile, name_or_path, error);

    if (!err)
        delay_set_device(&profiler->backing->delay, is_none ? NULL : &profile);
    return err;
}

int profiler_init(struct profiler *profiler, struct backing *backing, const struct options *options,
                  const char *source, struct error *error)
{
    profiler->backing = backing;
    profiler->recorder = prof_recorder_new(options->profile == PROFILE_ON);
    if (!profiler->recorder)
        return fail(error, -ENOMEM, "out of memory");
    slow_init(&profiler->slow);
    pthread_mutex_init(&profiler->outcome_lock, NULL);
    pthread_mutex_init(&profiler->calibrating, NULL);
    profiler->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (profiler->wake_fd < 0)
        return fail_errno(error, -errno, "cannot set up the profiler");
    profiler->below = below_meter_new(source, options->profile == PROFILE_ON);
    profiler->attribution = attribution_new();
    profiler->calibration = calibration_new();
    profiler->timeline = timeline_new();
    profiler->recent = recent_new();
    profiler->tick_snapshot = calloc(1, sizeof(*profiler->tick_snapshot));
    profiler->cores = count_cores();
    if (!profiler->below || !profiler->attribution || !profiler->calibration ||
        !profiler->timeline || !profiler->recent || !profiler->tick_snapshot)
        return fail(error, -ENOMEM, "out of memory");
    return options->device ? profiler_set_device(profiler, options->device, error) : 0;
}

void profiler_destroy(struct profiler *profiler)
{
    if (!profiler->recorder)
        return;
    program_stop(profiler->sampler);
    below_meter_free(profiler->below);
    attribution_free(profiler->attribution);
    free(profiler->tick_snapshot);
    recent_free(profiler->recent);
    timeline_free(profiler->timeline);
    calibration_free(profiler->calibration);
    if (profiler->wake_fd >= 0)
        close(profiler->wake_fd);
    pthread_mutex_destroy(&profiler->outcome_lock);
    pthread_mutex_destroy(&profiler->calibrating);
    slow_destroy(&profiler->slow);
    prof_recorder_free(profiler->recorder);
}

/* Why the options keep measfs off the kernel's tracepoints, or NULL. */
static const char *tracing_refusal(const struct options *options)
{
    if (options->transport == TRANSPORT_CALIBRATED)
        return "transport=calibrated asks for it";
    /* The samples are checked against echoes, which takes a mount that nobody else is using yet. */
    return options->transport == TRANSPORT_AUTO && options->profile == PROFILE_OFF
               ? "the mount began with profile=off"
               : NULL;
}

static void start_tracing(struct profiler *profiler, const struct options *options)
{
    const char *refusal = tracing_refusal(options);
    struct error error;

    below_meter_trace(profiler->below, refusal);
    if (refusal || sampler_start(profiler->backing->own_device, &profiler->sampler, &error) != 0)
        snprintf(profiler->transport_note, sizeof(profiler->transport_note), "%s",
                 refusal ? refusal : error.text);
}

static int calibrate(struct profiler *profiler, const struct options *options,
                     const char *mountpoint, struct error *error)
{
    struct sampler_state *kernel;
    struct round_trip trip = {0};
    char path[2 * PATH_MAX];
    int err;

    profiler->machine = (struct prof_machine){
        .cores = profiler->cores,
        .gcm_ns_per_byte = measure_cipher(gcm_encrypt, options->crypto),
        .xts_ns_per_byte = measure_cipher(xts_encrypt, options->crypto),
        .probe_ns = prof_measure_probe(),
    };
    start_tracing(profiler, options);
    kernel = profiler->sampler ? program_state(profiler->sampler) : NULL;
    snprintf(path, sizeof(path), "%s/%s/" CONTROL_ECHO_NAME, mountpoint,
             options->store.control_name);
    err = calibration_run(profiler->calibration, path, kernel, &trip);
    if (err)
        log_line(LOG_WARNING, "cannot calibrate the round trip: %s", strerror(-err));
    if (kernel && !calibration_was_sampled(profiler->calibration)) {
        snprintf(profiler->transport_note, sizeof(profiler->transport_note),
                 err ? "its samples could not be checked"
                     : "this kernel traces requests before they have their ids");
        kernel = NULL;
    }
    if (!kernel && options->transport == TRANSPORT_KERNEL)
        return fail(error, -EOPNOTSUPP, "transport=kernel: %s", profiler->transport_note);
    prof_set_round_trip(profiler->recorder, &trip);
    prof_set_sampler(profiler->recorder, kernel);
    profiler_reset(profiler);
    return 0;
}

int profiler_calibrate(struct profiler *profiler, const struct options *options,
                       const char *mountpoint, struct error *error)
{
    int err = 0;

    pthread_mutex_lock(&profiler->calibrating);
    if (!profiler->is_calibrated)
        err = calibrate(profiler, options, mountpoint, error);
    profiler->is_calibrated = true;
    pthread_mutex_unlock(&profiler->calibrating);
    return err;
}

int profiler_tick(struct profiler *profiler)
{
    eventfd_t wakes;

    if (eventfd_read(profiler->wake_fd, &wakes) == 0)
        return TIMELINE_INTERVAL_MS;
    slow_expire(&profiler->slow, SLOW_KEPT_S);
    /* That has moved paths, and locking does not wipe this thread. */
    wipe_vector_registers();
    prof_refresh_snapshot(profiler->recorder, profiler->tick_snapshot, &profiler->tick_changes);
    below_meter_read(profiler->below, &profiler->tick_snapshot->below);
    timeline_add(profiler->timeline, profiler->tick_snapshot);
    recent_add(profiler->recent, profiler->tick_snapshot);
    /* In this order, either we see that profiling is on, or profiler_enable() sees the flag. */
    profiler->is_tick_idle = true;
    if (!prof_is_enabled(profiler->recorder))
        return -1;
    profiler->is_tick_idle = false;
    return TIMELINE_INTERVAL_MS;
}

void profiler_enable(struct profiler *profiler, bool enabled)
{
    prof_set_enabled(profiler->recorder, enabled);
    below_meter_enable(profiler->below, enabled);
    if (enabled && atomic_exchange(&profiler->is_tick_idle, false))
        eventfd_write(profiler->wake_fd, 1);
}

static void set_outcome(struct profiler *profiler, struct trial_outcome outcome)
{
    pthread_mutex_lock(&profiler->outcome_lock);
    profiler->outcome = outcome;
    pthread_mutex_unlock(&profiler->outcome_lock);
}

int profiler_keep_trial(struct profiler *profiler, const void *outcome)
{
    struct trial_outcome copy;

    memcpy(&copy, outcome, sizeof(copy));
    if (!memchr(copy.cipher, '\0', sizeof(copy.cipher)) || !format_of_cipher(copy.cipher) ||
        !isfinite(copy.cost + copy.low + copy.high + copy.modelled_cost))
        return -EINVAL;
    copy.ended_at = time(NULL);
    set_outcome(profiler, copy);
    return 0;
}

void profiler_reset(struct profiler *profiler)
{
    set_outcome(profiler, (struct trial_outcome){0});
    prof_reset(profiler->recorder);
    below_meter_reset(profiler->below);
    attribution_reset(profiler->attribution);
    slow_expire(&profiler->slow, 0);
}

void profiler_wipe_paths(struct profiler *profiler)
{
    attribution_wipe(profiler->attribution);
    slow_wipe(&profiler->slow);
}

void profiler_snapshot(struct profiler *profiler, struct prof_snapshot *snapshot)
{
    struct prof_setup *setup = &snapshot->setup;

    prof_take_snapshot(profiler->recorder, snapshot);
    below_meter_read(profiler->below, &snapshot->below);
    pthread_mutex_lock(&profiler->outcome_lock);
    snapshot->trial = profiler->outcome;
    pthread_mutex_unlock(&profiler->outcome_lock);
    setup->is_modelled = delay_get_device(&profiler->backing->delay, &setup->device);
    if (!profiler->is_calibrated) {
        setup->machine.cores = profiler->cores;
        setup->transport_note = "profiling has not been on yet";
        snprintf(snapshot->below.note, sizeof(snapshot->below.note), "%s", setup->transport_note);
        return;
    }
    setup->machine = profiler->machine;
    setup->transport_note = profiler->transport_note[0] ? profiler->transport_note : NULL;
}
