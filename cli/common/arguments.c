#include "cli/command.h"

#include "base/log.h"
#include "base/text.h"
#include "fs/format/content.h"
#include "fs/store/store.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define MIN_SECONDS    0.05
#define MIN_INTERVAL_S 0.1

/* What getopt_long() returns for a flag without a letter, plus its number. */
#define FIRST_LONG_CODE 256

static const struct {
    const char *name;
    char letter;
    const char *value;
    const char *meaning;
} flags[FLAG_COUNT] = {
    [FLAG_KEYFILE] = {"keyfile", 0, "PATH", "use this key file, which has 32 bytes or more"},
    [FLAG_PASSFILE] = {"passfile", 0, "PATH",
                       "use the passphrase that is the only line of this file"},
    [FLAG_PASSCMD] = {"passcmd", 0, "COMMAND", "use the passphrase that this shell command prints"},
    [FLAG_NEW_KEYFILE] = {"new-keyfile", 0, "PATH", "add this key file"},
    [FLAG_NEW_PASSFILE] = {"new-passfile", 0, "PATH",
                           "add the passphrase that is the only line of this file"},
    [FLAG_NEW_PASSCMD] = {"new-passcmd", 0, "COMMAND",
                          "add the passphrase that this shell command prints"},
    [FLAG_REPLACE] = {"replace", 0, NULL, "also remove the slot that unlocked the source"},
    [FLAG_RECURSIVE] = {"recursive", 'r', NULL, "include everything below a directory"},
    [FLAG_PROGRESS] = {"progress", 0, NULL, "show progress even without a terminal"},
    [FLAG_CHECK_ONLY] = {"check-only", 'n', NULL, "only check, and change nothing in the source"},
    [FLAG_REPAIR] = {"repair", 0, NULL,
                     "mend headers and ends, encrypt what must be, and delete leftovers"},
    [FLAG_ACCEPT] = {"accept", 0, "PATH", "keep this file, or those below it, as they now read"},
    [FLAG_SELECTIVE] = {"selective", 0, NULL,
                        "encrypt only where the switch or -o encrypt says so"},
    [FLAG_SALVAGE] = {"salvage", 0, NULL, "write zeros for damaged bytes, and go on"},
    [FLAG_REQUIRE_ENCRYPTED] = {"require-encrypted", 0, NULL, "allow nothing to be stored plain"},
    [FLAG_HIDE_NAMES] = {"hide-names", 0, NULL,
                         "also encrypt names, targets of symlinks and user attributes"},
    [FLAG_DEVICE] = {"device", 0, "DEVICE",
                     "use a model (hdd, sata-ssd, nvme or PATH.json), or memory (tmpfs)"},
    [FLAG_CIPHER] = {"cipher", 0, "CIPHER", "encrypt with aes-256-gcm or aes-256-xts"},
    [FLAG_CRYPTO] = {"crypto", 0, "LIBRARY",
                     "run GCM with this library: auto, libcrypto or ipsec-mb"},
    [FLAG_WITH] = {"with", 0, "LIST",
                   "compare gcm, xts, hide-names, fscrypt, luks and gocryptfs, or all"},
    [FLAG_SIDE] = {"side", 0, "NAME=DIRECTORY",
                   "measure this directory; the first one given is the baseline"},
    [FLAG_BASELINE] = {"baseline", 0, "NAME",
                       "compare the other sides with this one; may be given twice"},
    [FLAG_PREPARE] = {"prepare", 0, "COMMAND",
                      "run this shell command once in each folder first, untimed"},
    [FLAG_BEFORE] = {"before", 0, "COMMAND", "run this shell command before every turn, untimed"},
    [FLAG_START] = {"start", 0, "COMMAND",
                    "start a server with this in each folder, after --prepare"},
    [FLAG_STOP] = {"stop", 0, "COMMAND", "stop it with this, also after an error or Ctrl-C"},
    [FLAG_COMMAND] = {"command", 0, "NAME=COMMAND",
                      "measure this shell command as a side, in the current directory"},
    [FLAG_SCORE] = {"score", 0, "REGEX",
                    "take the command's throughput from its output, as by 'tps = (\\S+)'"},
    [FLAG_FIGURE] = {"figure", 0, "NAME=REGEX", "also compare this number in the command's output"},
    [FLAG_NAME] = {"name", 0, "TEXT", "call the command this in the report, such as PostgreSQL"},
    [FLAG_UNIT] = {"unit", 0, "TEXT", "the unit of its score, such as transactions/s"},
    [FLAG_RATE] = {"rate", 0, "LIST",
                   "let so many operations a second arrive, and judge by their latency"},
    [FLAG_P99] = {"p99", 0, "DURATION",
                  "find the highest rate with at most this p99, such as 10ms"},
    [FLAG_FAIL_OVER] = {"fail-over", 0, "PERCENT",
                        "exit 0 if all costs are under this, 3 if one is over, 4 if undecided"},
    [FLAG_MARKDOWN] = {"markdown", 0, NULL, "report in Markdown"},
    [FLAG_SECONDS] = {"seconds", 0, "SECONDS",
                      "measure for this long (default: until the cost is within 1 point)"},
    [FLAG_WORKLOAD] = {"workload", 0, "LIST", "run these workloads, such as seq-read,database"},
    [FLAG_TARGET] = {"target", 0, "LIST",
                     "run on NAME=DIRECTORY, or on a model: hdd, sata-ssd, nvme or PATH.json"},
    [FLAG_VARIANT] = {"variant", 0, "LIST",
                      "compare native, plain, encrypted or control (default: plain,encrypted)"},
    [FLAG_CACHE] = {"cache", 0, "LIST",
                    "bypass the page cache (direct), empty it (cold) or fill it (warm)"},
    [FLAG_BLOCK_SIZE] = {"block-size", 0, "LIST",
                         "use requests of this size, such as 4k,1m; for servers, the file size"},
    [FLAG_THREADS] = {"threads", 0, "LIST",
                      "run so many threads; auto is 1, and also 32 for small random requests"},
    [FLAG_QUEUE_DEPTH] = {"queue-depth", 0, "LIST",
                          "keep so many requests under way in each thread (default: 1)"},
    [FLAG_SYNC] = {"sync", 0, "LIST",
                   "sync at the end, after each write, or none at all (default: end)"},
    [FLAG_SIZE] = {"size", 0, "LIST",
                   "work on so much data, such as 1g (default: by the device's speed)"},
    [FLAG_RUNS] = {"runs", 0, "N",
                   "make exactly N runs (default: 5, or until costs are within 2 points)"},
    [FLAG_MAX_RUNS] = {"max-runs", 0, "N",
                       "without --runs, stop after N runs at the latest (default: 30)"},
    [FLAG_DURATION] = {"duration", 0, "SECONDS", "let each run, or the recording, last this long"},
    [FLAG_SEED] = {"seed", 0, "N",
                   "seed the order of turns, the offsets and the data (default: 1)"},
    [FLAG_SCRATCH] = {"scratch", 0, "DIRECTORY",
                      "keep a modelled device's data here (default: /dev/shm)"},
    [FLAG_DRY_RUN] = {"dry-run", 0, NULL,
                      "only say how many runs it would make, and how long that takes"},
    [FLAG_SPEED] = {"speed", 0, "SPEED",
                    "play at this speed: full, recorded or paced (default: full)"},
    [FLAG_FORMAT] = {"format", 0, "FORMAT",
                     "the format of the trace, which is one of those named above"},
    [FLAG_BY] = {"by", 0, "SUBJECT",
                 "rank each file, dir, process or user by the time that it took"},
    [FLAG_MOUNT] = {"mount", 0, NULL, "mount DIRECTORY on itself for the command"},
    [FLAG_MOUNT_OPTIONS] = {"options", 0, "LIST", "mount it with these options; implies --mount"},
    [FLAG_FULL] = {"full", 0, NULL, "print all detail, and not only what fits one screen"},
    [FLAG_OUT] = {"out", 'o', "PATH", "write the result to this path"},
    [FLAG_STEP_MS] = {"step-ms", 0, "N",
                      "spend N milliseconds on each of the 7 steps (default: 2000)"},
    [FLAG_CONTROL] = {"control", 0, "NAME", "needed only if the mount has the option control=NAME"},
    [FLAG_JSON] = {"json", 0, NULL, "report in JSON"},
    [FLAG_HELP] = {"help", 'h', NULL, "show this text"},
};

const char *flag_name(enum flag flag)
{
    return flags[flag].name;
}

static bool takes(const struct command *command, int flag)
{
    return flag == FLAG_HELP || (command->flags & TAKES(flag));
}

static int code_of(int flag)
{
    return flags[flag].letter ? flags[flag].letter : FIRST_LONG_CODE + flag;
}

static void print_usage(const struct command *command, FILE *out)
{
    fprintf(out, "usage: measfs %s [OPTION...] %s\n", command->name, command->operands);
}

static void print_help(const struct command *command)
{
    print_usage(command, stdout);
    printf("\n%s\n\n", command->details);
    for (int flag = 0; flag < FLAG_COUNT; flag++) {
        char letter[] = {'-', flags[flag].letter, ',', '\0'};
        char spelling[64];

        if (!takes(command, flag))
            continue;
        snprintf(spelling, sizeof(spelling), "--%s %s", flags[flag].name,
                 flags[flag].value ? flags[flag].value : "");
        printf("  %3s %-22s %s\n", flags[flag].letter ? letter : "", spelling, flags[flag].meaning);
    }
    printf("\nExample:\n  %s\n", command->example);
}

int wrong_call(const struct command *command, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    log_vline(LOG_ERR, format, args);
    va_end(args);
    print_usage(command, stderr);
    return STATUS_WRONG_CALL;
}

struct credential_spec credential_from_flags(const struct arguments *arguments, enum flag first)
{
    const char *const *given = &arguments->flags[first];

    return (struct credential_spec){.keyfile = given[0], .passfile = given[1], .passcmd = given[2]};
}

static int count_given(struct credential_spec spec)
{
    return (spec.keyfile != NULL) + (spec.passfile != NULL) + (spec.passcmd != NULL);
}

struct store_config source_from_flags(const struct arguments *arguments, bool read_only)
{
    return (struct store_config){
        .path = arguments->operands[0],
        .control_name = arguments->flags[FLAG_CONTROL],
        .credential = credential_from_flags(arguments, FLAG_KEYFILE),
        .read_only = read_only,
        .noatime = true,
    };
}

int read_interval(const struct arguments *arguments, double *seconds)
{
    if (arguments->operand_count < 2 ||
        text_to_real(arguments->operands[1], MIN_INTERVAL_S, MAX_SECONDS, seconds))
        return STATUS_OK;
    return wrong_call(arguments->command, "INTERVAL is from %g to %d seconds, not '%s'",
                      MIN_INTERVAL_S, MAX_SECONDS, arguments->operands[1]);
}

int read_seconds(const struct arguments *arguments, double most, double *seconds)
{
    const char *text = arguments->flags[FLAG_SECONDS];

    *seconds = 0;
    if (!text || text_to_real(text, MIN_SECONDS, most, seconds))
        return STATUS_OK;
    return wrong_call(arguments->command, "--seconds is from %g to %g, not '%s'", MIN_SECONDS, most,
                      text);
}

int read_cipher(const struct arguments *arguments, const char **name)
{
    *name = arguments->flags[FLAG_CIPHER] ? arguments->flags[FLAG_CIPHER] : gcm_format.name;
    if (format_of_cipher(*name))
        return STATUS_OK;
    return wrong_call(arguments->command, "--cipher is aes-256-gcm or aes-256-xts, not '%s'",
                      *name);
}

/* Before getopt_long() has moved the words. */
static int count_command_words(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], "--") == 0)
            return argc - i - 1;
    return 0;
}

static int parse_flags(struct arguments *arguments, int argc, char **argv)
{
    const struct command *command = arguments->command;
    struct option options[FLAG_COUNT + 1] = {{0}};
    char letters[FLAG_COUNT + 2] = ":";
    size_t option_count = 0, letter_count = 1;
    const int command_words = count_command_words(argc, argv);
    int code;

    for (int flag = 0; flag < FLAG_COUNT; flag++) {
        if (!takes(command, flag))
            continue;
        options[option_count++] =
            (struct option){flags[flag].name, flags[flag].value ? required_argument : no_argument,
                            NULL, code_of(flag)};
        if (flags[flag].letter)
            letters[letter_count++] = flags[flag].letter;
        if (flags[flag].letter && flags[flag].value)
            letters[letter_count++] = ':';
    }
    while ((code = getopt_long(argc, argv, letters, options, NULL)) != -1) {
        if (code == ':')
            return wrong_call(command, "a value must follow %s", argv[optind - 1]);
        if (code == '?' && optopt > 0 && optopt < FIRST_LONG_CODE)
            return wrong_call(command, "unknown option -%c", optopt);
        if (code == '?')
            return wrong_call(command, "unknown option %s", argv[optind - 1]);
        if (arguments->given_count == MAX_GIVEN_FLAGS)
            return wrong_call(command, "more than %d options", MAX_GIVEN_FLAGS);
        for (int flag = 0; flag < FLAG_COUNT; flag++) {
            if (code != code_of(flag))
                continue;
            arguments->flags[flag] = flags[flag].value ? optarg : "";
            arguments->given[arguments->given_count++] =
                (struct given_flag){(enum flag)flag, arguments->flags[flag]};
        }
    }
    arguments->operands = argv + optind;
    arguments->operand_count = argc - optind;
    arguments->command_word_count = MIN(command_words, arguments->operand_count);
    return STATUS_OK;
}

/* In "MOUNT [-- COMMAND...]", brackets make an operand optional, and dots let it repeat. */
static int check_operand_count(const struct arguments *arguments)
{
    const struct command *command = arguments->command;
    const bool has_limit = !strstr(command->operands, "...");
    int least = 0, most = 0;

    for (const char *word = command->operands; word; word = strchr(word + 1, ' ')) {
        most += strncmp(word, " --", 3) != 0;
        least =
            memchr(command->operands, '[', (size_t)(word - command->operands) + 2) ? least : most;
    }
    if (arguments->operand_count < least)
        return wrong_call(command, "%s needs %s", command->name, command->operands);
    if (has_limit && arguments->operand_count > most)
        return wrong_call(command, "one argument too many: %s", arguments->operands[most]);
    return STATUS_OK;
}

int command_run(struct request *req, const struct command *command, int argc, char **argv)
{
    struct arguments arguments = {
        .req = req, .command = command, .flags[FLAG_CONTROL] = DEFAULT_CONTROL_NAME};

    if (parse_flags(&arguments, argc, argv) != STATUS_OK)
        return STATUS_WRONG_CALL;
    if (arguments.flags[FLAG_HELP]) {
        print_help(command);
        return STATUS_OK;
    }
    if (check_operand_count(&arguments) != STATUS_OK)
        return STATUS_WRONG_CALL;
    if (count_given(credential_from_flags(&arguments, FLAG_KEYFILE)) > 1 ||
        count_given(credential_from_flags(&arguments, FLAG_NEW_KEYFILE)) > 1)
        return wrong_call(command, "give one key file, passphrase file or command, not several");
    if (!is_valid_control_name(arguments.flags[FLAG_CONTROL]))
        return wrong_call(command, "--control needs a file name of up to 64 bytes");
    return command->run(&arguments);
}
