/* What the files of the control directory say and do. Failures are negative errnos. */
#pragma once

#include "fs/mount/mount.h"

struct control_file {
    const char *name;
    bool can_be_public; /* under stats_public */
    bool has_paths;     /* of files in the mount */
    /* The snapshot is the function's to change. */
    int (*write)(struct profiler *profiler, struct prof_snapshot *snapshot, FILE *out);
    int (*obey)(struct request *req, struct mount *mount, const char *text,
                size_t size); /* NULL if read-only */
};

extern const struct control_file control_files[];
extern const size_t control_file_count;

/* Writes the file as of this moment. */
int control_render(struct mount *mount, bool is_for_owner, const struct control_file *file,
                   FILE *out);

/* Carries out the lines of `text`: all of them, or none if one is bad. */
int control_obey(struct request *req, struct mount *mount, const char *text, size_t size);
