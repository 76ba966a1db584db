/* A subcommand of measfs, and its arguments. */
#pragma once

#include "fs/keys/credential.h"

enum {
    STATUS_OK = 0,
    STATUS_FAILED = 1,
    STATUS_WRONG_CALL = 2,
    STATUS_GATE_OVER = 3,
    STATUS_GATE_UNDECIDED = 4,
};

enum flag {
    FLAG_KEYFILE,
    FLAG_PASSFILE,
    FLAG_PASSCMD,
    FLAG_NEW_KEYFILE,
    FLAG_NEW_PASSFILE,
    FLAG_NEW_PASSCMD,
    FLAG_REPLACE,
    FLAG_RECURSIVE,
    FLAG_PROGRESS,
    FLAG_CHECK_ONLY,
    FLAG_REPAIR,
    FLAG_ACCEPT,
    FLAG_SALVAGE,
    FLAG_SELECTIVE,
    FLAG_REQUIRE_ENCRYPTED,
    FLAG_HIDE_NAMES,
    FLAG_WITH,
    FLAG_SIDE,
    FLAG_COMMAND,
    FLAG_BASELINE,
    FLAG_WORKLOAD,
    FLAG_PREPARE,
    FLAG_START,
    FLAG_BEFORE,
    FLAG_STOP,
    FLAG_SCORE,
    FLAG_FIGURE,
    FLAG_NAME,
    FLAG_UNIT,
    FLAG_RATE,
    FLAG_P99,
    FLAG_FAIL_OVER,
    FLAG_SECONDS,
    FLAG_TARGET,
    FLAG_VARIANT,
    FLAG_DEVICE,
    FLAG_CIPHER,
    FLAG_CRYPTO,
    FLAG_CACHE,
    FLAG_BLOCK_SIZE,
    FLAG_THREADS,
    FLAG_QUEUE_DEPTH,
    FLAG_SYNC,
    FLAG_SIZE,
    FLAG_RUNS,
    FLAG_MAX_RUNS,
    FLAG_DURATION,
    FLAG_SEED,
    FLAG_SCRATCH,
    FLAG_DRY_RUN,
    FLAG_SPEED,
    FLAG_FORMAT,
    FLAG_BY,
    FLAG_MOUNT,
    FLAG_MOUNT_OPTIONS,
    FLAG_FULL,
    FLAG_OUT,
    FLAG_STEP_MS,
    FLAG_CONTROL,
    FLAG_JSON,
    FLAG_MARKDOWN,
    FLAG_HELP,
    FLAG_COUNT,
};

#define TAKES(flag) (UINT64_C(1) << (flag))
#define TAKES_SOURCE_FLAGS                                                                         \
    (TAKES(FLAG_KEYFILE) | TAKES(FLAG_PASSFILE) | TAKES(FLAG_PASSCMD) | TAKES(FLAG_CONTROL))

#define MAX_GIVEN_FLAGS 512

struct given_flag {
    enum flag flag;
    const char *value;
};

struct arguments {
    struct request *req; /* for what the command does to a source or a tree */
    const struct command *command;
    const char *flags[FLAG_COUNT]; /* the last value: NULL if absent, "" if it takes none */
    struct given_flag given[MAX_GIVEN_FLAGS]; /* all, in order */
    size_t given_count;
    char **operands; /* ends with NULL */
    int operand_count;
    int command_word_count; /* how many of the operands came after "--" */
};

struct command {
    const char *name;     /* one word or two */
    const char *operands; /* as the usage line has them, which decides how many there may be */
    const char *summary;
    const char *details;
    const char *example;
    uint64_t flags;
    int (*run)(const struct arguments *arguments); /* returns the exit status */
};

extern const struct command init_command, key_add_command, key_remove_command, key_list_command,
    encrypt_command, decrypt_command, status_command, fsck_command, cat_command, whatif_command,
    calibrate_command, bench_command, report_command, record_command, replay_command, run_command,
    stats_command, top_command, diff_command, doctor_command, upgrade_command, require_command,
    retire_command, cost_command, compare_command, trial_command, key_rotate_command, lock_command,
    unlock_command;

const char *flag_name(enum flag flag);

/* Parses what follows the command's name, which is in argv[0], and runs it or prints its help. */
int command_run(struct request *req, const struct command *command, int argc, char **argv);

/* Reports a mistake on the command line, and returns STATUS_WRONG_CALL. */
int wrong_call(const struct command *command, const char *format, ...) PRINTF_LIKE(2);

/* `first` is FLAG_KEYFILE or FLAG_NEW_KEYFILE. */
struct credential_spec credential_from_flags(const struct arguments *arguments, enum flag first);

/* For the source in the first operand. */
struct store_config source_from_flags(const struct arguments *arguments, bool read_only);

/* Reads the second operand, INTERVAL, if there is one. Returns an exit status. */
int read_interval(const struct arguments *arguments, double *seconds);

#define MAX_SECONDS 86400

/* Both return an exit status. Without their flag they yield 0, and the default cipher's name. */
int read_seconds(const struct arguments *arguments, double most, double *seconds);
int read_cipher(const struct arguments *arguments, const char **name);
