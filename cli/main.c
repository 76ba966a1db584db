/* measfs: finds the subcommand. */
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/command.h"
#include "crypto/secret.h"
#include "fs/backing/calls.h"
#include "workloads/scheme/mounter.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* By what the user wants. A command with a heading begins a group. */
static const struct {
    const struct command *command;
    const char *heading;
} commands[] = {
    {&cost_command,
     "Find what encryption would cost. Start with cost, which needs only a directory."},
    {.command = &trial_command},
    {.command = &whatif_command},
    {&run_command, "See where a program's time goes, also on LUKS. Start with run."},
    {.command = &stats_command},
    {.command = &top_command},
    {.command = &diff_command},
    {&compare_command, "Compare any set-ups, and publish the result."},
    {.command = &bench_command},
    {.command = &report_command},
    {.command = &record_command},
    {.command = &replay_command},
    {.command = &calibrate_command},
    {&init_command, "Keep data encrypted."},
    {.command = &encrypt_command},
    {.command = &decrypt_command},
    {.command = &status_command},
    {.command = &require_command},
    {.command = &upgrade_command},
    {&lock_command, "Manage the keys."},
    {.command = &unlock_command},
    {.command = &key_add_command},
    {.command = &key_remove_command},
    {.command = &key_list_command},
    {.command = &key_rotate_command},
    {.command = &retire_command},
    {&doctor_command, "Check and recover."},
    {.command = &fsck_command},
    {.command = &cat_command},
};

static bool has_first_word(const struct command *command, const char *word)
{
    size_t length = strcspn(command->name, " ");

    return strlen(word) == length && strncmp(command->name, word, length) == 0;
}

/* Lists the commands that begin with `group`, or all if it is NULL. */
static void print_overview(const char *group, FILE *out)
{
    const struct command *first = NULL;

    fputs(group ? "usage: measfs COMMAND ...\n\n" : "usage: measfs COMMAND ...\n", out);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        const struct command *command = commands[i].command;

        if (group && !has_first_word(command, group))
            continue;
        if (!group && commands[i].heading)
            fprintf(out, "\n%s\n", commands[i].heading);
        fprintf(out, "  %-11s %s\n", command->name, command->summary);
        first = first ? first : command;
    }
    fprintf(out,
            "\nEach has --help, and measfs --version names the version. To mount, use "
            "mount.measfs.\n\nExample:\n  %s\n",
            first ? first->example : "");
}

static bool asks_for_help(const char *word)
{
    return word &&
           (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0);
}

/*
 * For a mount of the type fuse.measfs, as ours are listed, mount(8) ends up running
 * "measfs SOURCE MOUNTPOINT -o OPTIONS". That is how mount -o remount arrives.
 */
static int pass_to_mount_helper(char **argv)
{
    const struct path program = own_program(DAEMON_NAME);
    const pid_t child = process_start(&(struct process_setup){
        .argv = (const char *[]){program.text, "-o", argv[4], "--", argv[1], argv[2], NULL},
        .is_users = true});
    const int status = child < 0 ? child : process_wait(child, NULL);

    if (status < 0)
        log_line(LOG_ERR, "cannot run %s: %s", program.text, strerror(-status));
    return status < 0 ? STATUS_FAILED : status;
}

static int dispatch(struct request *req, int argc, char **argv)
{
    const char *group = NULL;
    const char *word;

    if (argc > 1 && strcmp(argv[1], "--version") == 0) {
        puts("measfs " MEASFS_VERSION);
        return STATUS_OK;
    }
    for (size_t i = 0; argc > 1 && i < COUNT_OF(commands); i++) {
        const char *space = strchr(commands[i].command->name, ' ');

        if (!has_first_word(commands[i].command, argv[1]))
            continue;
        if (!space)
            return command_run(req, commands[i].command, argc - 1, argv + 1);
        if (argc > 2 && strcmp(space + 1, argv[2]) == 0)
            return command_run(req, commands[i].command, argc - 2, argv + 2);
        group = argv[1];
    }
    if (!group && argc == 5 && strcmp(argv[3], "-o") == 0)
        return pass_to_mount_helper(argv);
    word = argv[group ? 2 : 1];
    if (word && !asks_for_help(word))
        log_line(LOG_ERR, "unknown command '%s'", word);
    print_overview(group, asks_for_help(word) ? stdout : stderr);
    return asks_for_help(word) ? STATUS_OK : STATUS_WRONG_CALL;
}

int main(int argc, char **argv)
{
    static struct backing backing = BACKING_INITIALIZER;
    struct request req = {.backing = &backing};
    int err = secret_init();
    int status;

    if (err) {
        log_line(LOG_ERR, "cannot set up memory for keys: %s", strerror(-err));
        return STATUS_FAILED;
    }
    status = dispatch(&req, argc, argv);
    request_release(&req);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        log_line(LOG_ERR, "cannot write the output: %s", strerror(errno));
        return STATUS_FAILED;
    }
    return status;
}
