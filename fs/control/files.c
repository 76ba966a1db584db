#include "fs/control/files.h"

#include "base/text.h"
#include "fs/keys/unlock.h"
#include "prof/report/report.h"

#include <errno.h>
#include <stdlib.h>

static int write_stats(struct profiler *profiler, struct prof_snapshot *snapshot, FILE *out)
{
    return prof_write_screen(snapshot, out);
}

static int write_full_stats(struct profiler *profiler, struct prof_snapshot *snapshot, FILE *out)
{
    return prof_write_full(snapshot, out);
}

int control_render(struct mount *mount, bool is_for_owner, const struct control_file *file,
                   FILE *out)
{
    const struct source *source = &mount->store.source;
    struct prof_snapshot *snapshot = calloc(1, sizeof(*snapshot));
    char *(*const escape)(const char *) =
        file->write == write_full_stats ? text_printable : text_as_data;
    char raw_note[KEY_NOTE_BYTES];
    char *path, *mountpoint, *note;
    int err = -ENOMEM;

    /* Where the key lies is for those who have to back it up. */
    if (is_for_owner)
        source_describe_key(source, raw_note);
    else
        snprintf(raw_note, sizeof(raw_note), "%s", source_key_state(source));
    path = escape(source->path);
    mountpoint = escape(mount->mountpoint);
    note = escape(raw_note);
    if (snapshot && path && mountpoint && note) {
        snapshot->setup = (struct prof_setup){
            .source = path,
            .mountpoint = mountpoint,
            .cache = cache_mode_name(mount->options.cache),
            .cipher = mount->options.cipher->name,
            .gcm_library = gcm_library_name(mount->options.crypto),
            .io = mount->backing.engine->name,
            .io_note = mount->backing.engine_note[0] ? mount->backing.engine_note : NULL,
            .intake = mount->connection.intake->name,
            .intake_note = mount->connection.intake_note,
            .backing_direct = mount->store.direct,
            .passthrough = mount->options.passthrough,
            .poll_us = mount->connection.intake == &device_intake ? mount->options.poll_us : 0,
            .key_state = source_key_state(source),
            .key_note = note,
            .authentication_failures = mount->store.authentication_failures,
            .caches_reads = mount->options.cache != CACHE_NONE,
            .caches_writes = mount->options.cache == CACHE_WRITEBACK,
        };
        profiler_snapshot(&mount->observers.profiler, snapshot);
        err = file->write(&mount->observers.profiler, snapshot, out);
    }
    free(note);
    free(mountpoint);
    free(path);
    free(snapshot);
    return err;
}

static int write_stats_json(struct profiler *profiler, struct prof_snapshot *snapshot, FILE *out)
{
    return prof_write_json(snapshot, NULL, out);
}

static int write_metrics(struct profiler *profiler, struct prof_snapshot *snapshot, FILE *out)
{
    struct backing_split split;
    struct verdict verdict;

    recent_narrow(profiler->recent, snapshot);
    verdict_of_snapshot(snapshot, &verdict);
    split = backing_split_of(snapshot);
    prof_take_totals(profiler->recorder, snapshot);
    return prof_write_metrics(snapshot, &verdict, &split, out);
}

static int write_timeline(struct profiler *profiler, struct prof_snapshot *snapshot, FILE *out)
{
    return timeline_write_json(profiler->timeline, snapshot, out);
}

static int write_slow(struct profiler *profiler, struct prof_snapshot *snapshot, FILE *out)
{
    slow_write_text(&profiler->slow, snapshot->setup.is_modelled, out);
    return 0;
}

static int write_slow_json(struct profiler *profiler, struct prof_snapshot *snapshot, FILE *out)
{
    return write_json(json_pack("{si so so}", "schema", 1, "device", device_json(&snapshot->setup),
                                "requests", slow_json(&profiler->slow)),
                      out);
}

static int write_rankings(struct profiler *profiler, struct prof_snapshot *snapshot, FILE *out)
{
    return write_json(attribution_json(profiler->attribution, NULL), out);
}

static int write_control(struct profiler *profiler, struct prof_snapshot *snapshot, FILE *out)
{
    fprintf(out, "profile %s\ndevice %s\n", snapshot->enabled ? "on" : "off",
            snapshot->setup.is_modelled ? snapshot->setup.device.name : "none");
    return 0;
}

const struct control_file control_files[] = {
    {"stats", .can_be_public = true, .write = write_stats},
    {"stats.full", .can_be_public = true, .write = write_full_stats},
    {"stats.json", .can_be_public = true, .write = write_stats_json},
    {"metrics", .can_be_public = true, .write = write_metrics},
    {"timeline.json", .write = write_timeline},
    {"slow", .has_paths = true, .write = write_slow},
    {"slow.json", .has_paths = true, .write = write_slow_json},
    {"by.json", .has_paths = true, .write = write_rankings},
    {"control", .write = write_control, .obey = control_obey},
};

const size_t control_file_count = COUNT_OF(control_files);
