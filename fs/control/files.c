#include "fs/control/files.h"

#include "fs/keys/unlock.h"
#include "fs/util/text.h"

#include <errno.h>
#include <stdlib.h>

typedef int snapshot_writer(const struct prof_snapshot *snapshot, FILE *out);

static int render_snapshot(struct mount *mount, snapshot_writer *write, FILE *out)
{
    const struct source *source = &mount->store.source;
    struct prof_snapshot *snapshot = malloc(sizeof(*snapshot));
    char raw_note[KEY_NOTE_BYTES];
    char *path, *note;
    int err = -ENOMEM;

    source_describe_key(source, raw_note);
    path = text_printable(source->path);
    note = text_printable(raw_note);
    if (snapshot && path && note) {
        prof_take_snapshot(mount->recorder, snapshot);
        snapshot->setup = (struct prof_setup){
            .source = path,
            .cache = cache_mode_name(mount->options.cache),
            .cipher = format_name(mount->options.cipher),
            .io = backing_engine_name(),
            .io_note = backing_engine_note(),
            .backing_direct = mount->store.direct,
            .key_state = source_key_state(source),
            .key_note = note,
        };
        err = write(snapshot, out);
    }
    free(note);
    free(path);
    free(snapshot);
    return err;
}

static int render_stats(struct mount *mount, FILE *out)
{
    return render_snapshot(mount, prof_write_text, out);
}

static int render_stats_json(struct mount *mount, FILE *out)
{
    return render_snapshot(mount, prof_write_json, out);
}

/* The lines that would bring a mount to the present state. */
static int render_control(struct mount *mount, FILE *out)
{
    fprintf(out, "profile %s\n", prof_is_enabled(mount->recorder) ? "on" : "off");
    return 0;
}

const struct control_file control_files[] = {
    {"stats", true, render_stats, NULL},
    {"stats.json", true, render_stats_json, NULL},
    {"control", false, render_control, control_obey},
};

const size_t control_file_count = COUNT_OF(control_files);
