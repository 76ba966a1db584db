/*
 * A scheme gives a side the folder that it works in: a bare directory, or one that is encrypted in
 * some way. Each scheme is one file with one table. Failures are negative errnos.
 */
#pragma once

#include "prof/verdict/verdict.h"
#include "workloads/pool.h"
#include "workloads/scheme/mounter.h"

/* One scheme's folder, for the time of one layout. */
struct site {
    /* The caller sets these, and the rest to zero. A text that does not apply is empty. */
    const struct scheme *scheme;
    const char *place;    /* the user's directory */
    const char *settings; /* what follows the colon in "luks:sector=512" */
    const char *cipher;
    const char *device;
    const char *options;    /* more of them, for a measfs mount */
    const char *filesystem; /* for a site that is on an image: its type, such as "xfs" */
    uint64_t image_bytes;   /* and its size */
    bool is_direct;         /* the work is to bypass the page cache */
    bool is_shared;         /* other users may enter, as far as they may enter the place */

    /* An empty folder for what the scheme stores. If there is none, that goes into its own. */
    struct path store;

    struct path folder; /* the scratch folder in `place`; empty unless it was made */
    struct path top;    /* where the work is done */
    struct child_mount mount;
    char setup[320]; /* what the settings came to on this machine, in words; may be empty */

    /* A descriptor that is not open is 0. */
    int lock_fd;    /* says that the scratch folder is in use */
    int loop_fd;    /* the kernel frees the loop device once nothing has it open */
    int mapping_fd; /* and likewise a mapping on that */
    int loop_number;
};

/* What a measfs mount says of itself after its turns. */
struct mount_view {
    double predicted_cost;     /* NAN if it could not tell, or there was no mount */
    double shares[COST_PARTS]; /* of what encryption costs; all 0 if it is not used */
    double layer_s[PROF_LAYERS];
    double requests;
    double backing_bytes; /* the most that one kind of request moved below the mount */
    double device_busy_s; /* of a model */
    double device_cpu_s;  /* that the model took to end its delays on time */
    double served_bytes;  /* read and written, with a page for each request that no cache spares */
    const char *transport;
    const char *gcm_library;
    struct texts warnings;
    struct evidence evidence; /* not kept for each run in results.json */
};

enum site_event {
    SITE_READY,        /* the files are in place, and all that follows is work on them */
    SITE_COUNT_AFRESH, /* the turns so far only warmed up */
    SITE_TURN_BEGINS,
    SITE_TURN_ENDS,
    SITE_DONE, /* all that follows only clears it away */
};

/* What a scheme keeps from someone who has the disk, besides the contents of files. */
struct protection {
    bool hides_names;
    bool hides_sizes; /* and all other metadata */
    bool detects_changes;
};

/* How a scheme on an image relates to the user's directory. A text may be empty. */
struct deployment {
    const char *filesystem; /* that its image gets */
    const char *condition;  /* for using it there, as a clause that begins with "if" */
    bool needs_other_filesystem;
};

/* Stands in a command for a device that the user has to name. */
#define SPARE_DEVICE "DEVICE"

/* Where a scheme is to be put into service. The paths are quoted for a shell. */
struct destination {
    const char *folder;      /* that does not exist yet, and is to show the plaintext */
    const char *stored;      /* another, for a scheme that needs one for the ciphertext */
    const char *mount_point; /* of the filesystem that those are on */
    const char *device;      /* of that filesystem */
    bool is_device_shared; /* it may hold more than is under that mount point, or the system itself
                            */

    /* As the side had them. */
    const char *settings, *filesystem, *condition;
};

/* Begins a chain of commands that stops if the device's name has since gone to another disk. */
static inline void put_device_check(const struct destination *to, FILE *out)
{
    fprintf(out, "findmnt --source %s --mountpoint %s &&\n", to->device, to->mount_point);
}

struct canary;

struct scheme {
    bool is_scratch;       /* the top is new for each layout, and nothing in it is the user's */
    bool is_measfs;        /* one of its own ways to encrypt */
    bool is_on_image;      /* so its fair baseline is the same loop device, unencrypted */
    bool ignores_o_direct; /* a file that is opened with it may be cached all the same */

    /* Makes the top, fit for laying out files. Whatever it returns, call `remove`. */
    int (*make)(struct site *site, struct error *error);

    /* Makes it fit for measuring, if it is not. May be NULL. */
    int (*reopen)(struct site *site, struct error *error);

    /* Returns when nothing that was written waits in a cache any more. */
    int (*flush)(const struct site *site);

    /* Drops the files from every cache that the scheme can reach. */
    int (*evict)(const struct site *site);

    void (*remove)(struct site *site);

    /* For a scheme that keeps statistics. Both may be NULL. */
    int (*notify)(const struct site *site, enum site_event event);
    int (*observe)(const struct site *site, struct mount_view *view, struct pool *pool,
                   struct error *error);

    /* The rest is for a scheme that the user can ask for by name, and each function may be NULL. */
    const char *name;
    const char *summary; /* a few words that can follow "It is" */
    struct protection protection;
    const struct scheme *fallback; /* is tried where this one fails with -EOPNOTSUPP */
    struct deployment (*deployment)(const char *place);

    /* Writes the commands for root that set it up there as it was measured. */
    void (*deploy)(const struct destination *destination, FILE *out);
    bool erases_device; /* those do */

    /* Returns 1 if the canary is stored as it was written, and 0 if it is stored otherwise. */
    int (*stores_plainly)(const struct site *site, const struct canary *canary);

    /* Takes out of the kernel what a run that was killed may have left there for this folder. */
    void (*release)(const char *folder);

    /* For a scheme with settings. The last writes what gives a real disk the same ones. */
    const char *const *tunings; /* the usual settings, up to a NULL */
    int (*check_settings)(const char *settings, struct error *error);
    void (*advise)(const char *settings, FILE *out);
};

/* A scratch folder in the place, the place itself, and a measfs mount on a scratch folder. */
extern const struct scheme directory_scheme, in_place_scheme, measfs_scheme;

/* A new filesystem on a loop device, unencrypted. */
extern const struct scheme image_scheme;

extern const struct scheme gcm_scheme, xts_scheme, hide_names_scheme, fscrypt_scheme, luks_scheme,
    gocryptfs_scheme;
