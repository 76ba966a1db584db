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

static const struct command *const commands[] = {
    &cost_command,     &compare_command, &trial_command,  &stats_command,     &top_command,
    &run_command,      &diff_command,    &whatif_command, &calibrate_command, &bench_command,
    &report_command,   &record_command,  &replay_command, &encrypt_command,   &decrypt_command,
    &upgrade_command,  &status_command,  &init_command,   &key_add_command,   &key_remove_command,
    &key_list_command, &require_command, &retire_command, &fsck_command,      &cat_command,
    &doctor_command,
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

    fputs("usage: measfs COMMAND ...\n\n", out);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (group && !has_first_word(commands[i], group))
            continue;
        fprintf(out, "  %-11s %s\n", commands[i]->name, commands[i]->summary);
        first = first ? first : commands[i];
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
    const struct path program = daemon_program();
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
        const char *space = strchr(commands[i]->name, ' ');

        if (!has_first_word(commands[i], argv[1]))
            continue;
        if (!space)
            return command_run(req, commands[i], argc - 1, argv + 1);
        if (argc > 2 && strcmp(space + 1, argv[2]) == 0)
            return command_run(req, commands[i], argc - 2, argv + 2);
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
