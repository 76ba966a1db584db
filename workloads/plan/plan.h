/*
 * What an experiment is to run: groups of sides, and a budget. A draft can spell its sides as
 * variants, as schemes or as the user's own, and its budget as runs or as seconds. All of that is
 * resolved in this folder, so that nothing which runs, analyses or prints a plan has to ask.
 *
 * All that a plan points at belongs to a pool. A text that does not apply is empty, never NULL.
 */
#pragma once

#include "workloads/layout/layout.h"
#include "workloads/plan/budget.h"

#include <string.h>

/* A cell is one side of one group. */
#define MAX_CELLS 2000

/* The depth of queue at which drives are rated. A machine with many cores gets two for each. */
#define SATURATING_CALLERS 32U

/* What a side's loss against its first baseline means. */
enum side_role {
    SIDE_PLAIN,     /* just that it is slower or faster, if it has a baseline at all */
    SIDE_ENCRYPTED, /* the cost of measfs's encryption, which gets a verdict */
    SIDE_SCHEME,    /* the cost of one of the ways to encrypt among which the user chooses */
    SIDE_MOUNT,     /* the cost of measfs without encryption */
    SIDE_IMAGE,     /* the cost of a loop device, which is only there to measure a scheme on */
};

/* One of the set-ups that are compared. */
struct side {
    const char *name;  /* as in a plan and in JSON */
    const char *title; /* for readers */
    const char *cipher;
    size_t cell; /* its number among the sides of all groups */
    enum side_role role;
    size_t baseline_count;
    const char *baselines[MAX_BASELINES]; /* by name; its group may lack them */

    const struct scheme *scheme; /* NULL in results that were read back */
    const char *settings;        /* as in struct site */
    const char *filesystem;      /* likewise */
    const char *setup;           /* likewise */
    const char *directory;       /* that it works in or below; empty on a model */
    const char *command;         /* that it runs in place of its group's */
    bool has_model_below;        /* as a disk under its scheme, and not in its own mount */
    bool works_in_place;         /* so all its runs have the same files */

    /* What using a scheme in this directory would take, as a clause that begins with "if". */
    const char *condition;
    bool needs_other_filesystem; /* so it is not among the choices */
};

struct target {
    const char *name;      /* empty where each side has a directory of its own */
    const char *directory; /* of a real one */
    bool is_modelled;
    bool is_memory;     /* it was asked for as the fastest device that there could be */
    const char *device; /* of a model, as a mount is told it */
    struct device_profile profile;
};

/* One load with its parameters on one target, and the sides that take turns at it. */
struct group {
    const char *name; /* of the workload */
    const struct workload *workload;
    const char *argument;
    void *context;     /* as in struct job */
    const char *label; /* the workload, with the parameters that vary in the plan */
    const char *unit;
    bool sets_its_pace; /* by its plan or its file; measuring can show that of others too */
    struct parameters parameters;
    uint64_t wanted_size; /* that the device calls for, if measfs chose the size; else 0 */
    bool shuns_o_direct;  /* as in struct job */
    struct target target;
    size_t side_count;
    struct side sides[MAX_SIDES];
};

/* A scheme that this machine or user cannot have. */
struct skipped {
    const char *side;
    const char *why;
    const char *where; /* the targets on which it is, unless those are all */
};

struct plan {
    struct draft draft; /* only to be saved and repeated */
    size_t group_count, cell_count;
    struct group *groups;
    size_t target_count;
    const struct target
        *home; /* that a choice is made for: the first real disk, or else the first */
    struct budget budget;

    size_t skipped_count;
    struct skipped skipped[MAX_SCHEMES];
    bool lacks_named_scheme; /* one of those was asked for by name, and not just by "all" */
    const char *tuned;       /* the side whose other settings are tried beside it */

    uint64_t seed;
    const char *mount_options; /* for each measfs mount */
    const char *scratch;       /* for a model's data; empty leaves the choice to each run */
    uint64_t room_bytes;       /* that the user expects a load of their own to need, or 0 */
    struct hooks hooks;
    const char *prepare_once; /* in place of the hook, where the directories are the user's */
    const char *const *argv;  /* as in struct job */
    struct figure_patterns patterns;
    const char *command_name; /* what the user calls the command */
    bool has_score;
    struct texts figure_names;
    bool has_p99_figure;
    size_t p99_figure; /* which of those is P99_FIGURE */
};

/*
 * Resolves a finished draft, and checks the files and directories that it names. It tries each
 * scheme out, and fails with -ENOPKG if all of them had to be skipped.
 */
int plan_resolve(struct plan *plan, const struct draft *draft, struct pool *pool,
                 struct error *error);

/*
 * For saved results, which bring the groups, the sides and the skipped schemes. Derives all the
 * rest from those and the draft, which may be empty and has not been checked.
 */
void plan_complete(struct plan *plan, struct pool *pool);

/* NULL if the group has no such side. */
const struct side *side_named(const struct group *group, const char *name);

static inline bool is_real_disk(const struct target *target)
{
    return !target->is_modelled && !target->is_memory;
}

static inline bool is_on(const struct group *group, const struct target *target)
{
    return strcmp(group->target.name, target->name) == 0;
}

/* Each group has a copy of its target. This one's stands for them all. */
const struct group *first_group_on(const struct plan *plan, const struct target *target);

/* Whether the two can be played one after the other on the same files. */
bool can_share_files(const struct plan *plan, const struct group *a, const struct group *b);
