/* measfs run. */
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/common/keeper.h"
#include "cli/common/output.h"
#include "cli/common/ranked.h"
#include "prof/report/report.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define RANKED_ROWS 20

/* As a shell's. */
#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND  127

/* On itself, so that the command's paths stay as they are. The daemon refuses files in use. */
static int mount_over(struct keeper *keeper, const struct arguments *arguments, struct error *error)
{
    const char *operand = arguments->operands[0], *options = arguments->flags[FLAG_MOUNT_OPTIONS];
    char path[PATH_MAX], here[PATH_MAX], own_options[128];
    int err;

    if (!realpath(operand, path))
        return fail_errno(error, -errno, "%s", operand);
    if (strcmp(path, "/") == 0)
        return fail(error, -EINVAL, "a mount on / would be seen by nobody");
    /* Other users keep the access that they had, where we may grant that. */
    snprintf(own_options, sizeof(own_options), "control=\"%s\"%s", arguments->flags[FLAG_CONTROL],
             geteuid() == 0 ? ",allow_other" : "");
    err = keeper_start(keeper,
                       &(struct mount_order){NULL, path, path, options ? options : "", own_options,
                                             .is_scratch = false},
                       error);
    if (err)
        return fail_in(error, err, "%s", operand);
    /* A working directory inside it would go on meaning the directory under the mount. */
    if (getcwd(here, sizeof(here)) && path_is_within(here, path) && chdir(here) != 0)
        return fail_errno(error, -errno, "%s", here);
    return 0;
}

static int begin(struct watch *watch, struct keeper *keeper, const struct arguments *arguments,
                 struct error *error)
{
    const char *path = arguments->operands[0], *control = arguments->flags[FLAG_CONTROL];
    const bool has_options = arguments->flags[FLAG_MOUNT_OPTIONS];
    int err = watch_begin(watch, path, control, error);

    if (!err && has_options)
        return fail(error, -EINVAL, "%s is mounted already, so --options cannot apply", path);
    if (err != -EMEDIUMTYPE)
        return err;
    if (!has_options && !arguments->flags[FLAG_MOUNT])
        return fail(
            error, err,
            "%s is not in a measfs mount; give --mount to mount it on itself for the command",
            path);
    err = mount_over(keeper, arguments, error);
    return err ? err : watch_begin(watch, keeper->mountpoint.text, control, error);
}

static int report(struct watch *watch, struct ranked_watch *ranked,
                  const struct arguments *arguments, FILE *out, struct error *error)
{
    int err = watch_advance(watch, error);

    if (!err)
        err = ranked_advance(ranked, watch, error);
    if (err)
        return err;
    watch->window->command_s = watch->window->elapsed_s;
    if (watch->was_reset)
        log_line(LOG_WARNING, "the statistics were reset meanwhile, and cover only the time since");
    /* Only now, so that a failure costs the file nothing. A pipe or device gives EINVAL. */
    if (out != stdout && ftruncate(fileno(out), 0) != 0 && errno != EINVAL)
        return fail_errno(error, -errno, "%s", arguments->flags[FLAG_OUT]);
    if (arguments->flags[FLAG_JSON])
        err = ranked_write_json(ranked, watch, out);
    else if (arguments->flags[FLAG_FULL])
        err = prof_write_full(watch->window, out);
    else
        err = prof_write_screen(watch->window, out);
    if (!arguments->flags[FLAG_JSON])
        ranked_print(ranked, RANKED_ROWS, out);
    if (!err && fflush(out) != 0)
        err = -errno;
    return err ? fail_errno(error, err, "cannot write the report") : 0;
}

/*
 * Runs the user's command to its end, and returns its status as a shell would. Meanwhile the
 * terminal's signals reach it alone, and SIGTERM and SIGHUP are passed on. They stay blocked
 * afterwards, so that none gets between the command and its report. `*is_ending` is set if one was
 * passed on.
 */
static int run_to_end(char **argv, bool *is_ending)
{
    const int signals[] = {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP};
    sigset_t awaited;
    pid_t child;

    sigemptyset(&awaited);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaddset(&awaited, signals[i]);
    /* Ignored, it would leave no status to wait for. */
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    child = process_start(&(struct process_setup){.argv = (const char **)argv, .is_users = true});
    if (child < 0) {
        log_line(LOG_ERR, "%s: %s", argv[0], strerror(-child));
        return child == -ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    }
    while (!process_has_ended(child)) {
        const int received = sigwaitinfo(&awaited, NULL);

        if (received == SIGTERM || received == SIGHUP) {
            kill(child, received);
            *is_ending = true;
        }
    }
    return process_wait(child, NULL);
}

static int run(const struct arguments *arguments)
{
    const char *path = arguments->flags[FLAG_OUT];
    struct keeper keeper = {0};
    struct ranked_watch ranked;
    struct watch watch = {0};
    struct error error;
    int status = ranked_begin(&ranked, arguments), err;
    bool is_ending = false;
    FILE *out;

    if (status != STATUS_OK)
        return status;
    out = path ? fopen(path, "ae") : stdout;
    err = out ? begin(&watch, &keeper, arguments, &error) : fail_errno(&error, -errno, "%s", path);
    if (!err)
        err = watch_advance(&watch, &error);
    if (!err)
        err = ranked_advance(&ranked, &watch, &error);
    if (!err) {
        status = run_to_end(arguments->operands + 1, &is_ending);
        err = report(&watch, &ranked, arguments, out, &error);
    }
    if (path && out)
        fclose(out);
    ranked_end(&ranked);
    watch_end(&watch);
    if (conclude(err, &error) && !status)
        status = STATUS_FAILED;
    if (conclude(keeper_finish(&keeper, is_ending, &error), &error) && !status)
        status = STATUS_FAILED;
    return status;
}

const struct command run_command = {
    .name = "run",
    .operands = "MOUNT|DIRECTORY -- COMMAND...",
    .summary = "show where the time of one command goes, and what encryption takes",
    .details = "Runs COMMAND, and reports on all that reached MOUNT meanwhile, with no reset.\n"
               "Exits with the status of COMMAND. --by adds the files, processes or users that\n"
               "took the most time.\n\n"
               "--mount mounts a plain DIRECTORY on itself, unless another program is using it,\n"
               "and unmounts it once COMMAND has ended and no program is left in it.",
    .example = "measfs run /mnt -- tar -C /mnt -xf linux.tar",
    .flags = TAKES(FLAG_BY) | TAKES(FLAG_MOUNT) | TAKES(FLAG_MOUNT_OPTIONS) | TAKES(FLAG_FULL) |
             TAKES(FLAG_OUT) | TAKES(FLAG_CONTROL) | TAKES(FLAG_JSON),
    .run = run,
};
