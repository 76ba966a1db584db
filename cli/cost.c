/* measfs cost. */
#include "cli/common/contest.h"
#include "cli/common/output.h"
#include "fs/format/content.h"
#include "prof/report/report.h"

#include <sys/param.h>

enum {
    PLAIN,
    ENCRYPTED,
    NATIVE, /* last, since a modelled device has none */
};

struct subject {
    char directory[PATH_MAX];
    const char *cipher;
    char device[PATH_MAX]; /* as a mount is told it; empty for the real one */
    struct device_profile profile;
};

static int find_subject(struct subject *subject, const struct arguments *arguments,
                        struct error *error)
{
    const char *device = arguments->flags[FLAG_DEVICE];
    int err = resolve_directory(arguments->operands[0], subject->directory, error);

    if (!err && device)
        err = device_profile_load(&subject->profile, device, error);
    if (!err && device && !(strpbrk(device, "./") && realpath(device, subject->device)))
        snprintf(subject->device, sizeof(subject->device), "%s", device);
    return err;
}

static void add_sides(struct contest *contest, const struct subject *subject)
{
    static const char *const names[] = {"plain", "encrypted", "native"};

    contest->baseline = PLAIN;
    contest->side_count = *subject->device ? NATIVE : NATIVE + 1;
    for (size_t i = 0; i < contest->side_count; i++)
        contest->sides[i] = (struct side){
            .name = names[i],
            .place = subject->directory,
            .is_secondary = i == NATIVE,
            .is_mounted = i != NATIVE,
            .cipher = i == ENCRYPTED ? subject->cipher : "",
            .device = subject->device,
            /* The kernel's sampling is for root only, and would tax the native side as well. */
            .more_options = pool_text(&contest->pool, "transport=calibrated,crypto=%s",
                                      contest->workloads.plan.crypto),
        };
}

/* For each workload, encrypted against plain and then, if there is one, against native. */
static int find_answers(const struct contest *contest, struct answer *answers, struct error *error)
{
    int err = 0;

    for (size_t i = 0; !err && i < contest->workloads.cell_count; i++) {
        const struct bout *bout = &contest->bouts[i];

        err = contest_answer(contest, bout, ENCRYPTED, PLAIN, answers, error);
        answers++->shares = bout->mounts[ENCRYPTED].shares;
        if (!err && contest->side_count > NATIVE)
            err = contest_answer(contest, bout, ENCRYPTED, NATIVE, answers++, error);
    }
    return err;
}

static void print_headline(const struct answer *answers, size_t count, size_t step,
                           const struct subject *subject)
{
    const struct answer *worst = answers;
    size_t hidden = 0;

    for (const struct answer *answer = answers; answer < answers + count; answer += step) {
        worst = answer->paired.cost > worst->paired.cost ? answer : worst;
        hidden += answer_exposure(answer) == CRYPTO_HIDDEN;
    }
    print_wrapped(
        stdout, "", 0, "%s%s, %s %s: it costs %s%s%s%s against plain files in measfs%s.",
        *subject->device ? "On the modelled " : "On this disk",
        *subject->device ? subject->profile.name : "", subject->cipher,
        hidden == count / step                    ? "is hidden"
        : answer_exposure(worst) == CRYPTO_HIDDEN ? exposure_words(CRYPTO_INCONCLUSIVE)
                                                  : exposure_words(answer_exposure(worst)),
        count > step ? "up to " : "", answer_words(worst).text, count > step ? ", for " : "",
        count > step ? words_of("%s,", worst->label).text : "",
        hidden == count / step || worst->paired.ci95.low <= 0 ? ""
                                                              : reason_words(worst->shares).text);
}

/* The third and the last cell are about the native side. */
static void print_row(int width, bool has_native, const char *const cells[9])
{
    if (has_native)
        print_line("%-*s %-6s %7s %7s %9s  %-19s %-8s %-8s %s", width, cells[0], cells[1], cells[2],
                   cells[3], cells[4], cells[5], cells[6], cells[7], cells[8]);
    else
        print_line("%-*s %-6s %7s %9s  %-19s %-8s %s", width, cells[0], cells[1], cells[3],
                   cells[4], cells[5], cells[6], cells[7]);
}

static void print_table(const struct answer *answers, size_t count, size_t step)
{
    int width = (int)strlen("workload");

    for (size_t i = 0; i < count; i++)
        width = MAX(width, (int)strlen(answers[i].label));
    putchar('\n');
    print_row(width, step > 1,
              (const char *[]){"workload", "unit", "native", "plain", "encrypted",
                               "cost against plain", "verdict", "mostly", "against native"});
    for (const struct answer *answer = answers; answer < answers + count; answer += step) {
        const enum exposure crypto = answer_exposure(answer);
        const bool has_reason = answer->paired.ci95.low > 0 && crypto != CRYPTO_HIDDEN;
        const struct answer *native = &answer[step - 1];

        print_row(
            width, step > 1,
            (const char *[]){answer->label, answer->unit, figure_words(native->baseline_rate).text,
                             figure_words(answer->baseline_rate).text,
                             figure_words(answer->side_rate).text, answer_words(answer).text,
                             crypto == CRYPTO_INCONCLUSIVE ? "unclear" : exposure_name(crypto),
                             has_reason ? cost_part_name(largest_share(answer->shares)) : "-",
                             answer_words(native).text});
    }
    putchar('\n');
}

static void print_notes(const struct contest *contest, const struct answer *answers, size_t count)
{
    bool is_unclear = false, shows_source = false;

    for (const struct answer *answer = answers; answer < answers + count; answer++) {
        answer_print_note(answer);
        is_unclear |= answer->shares && answer_exposure(answer) == CRYPTO_INCONCLUSIVE;
    }
    for (size_t i = 0; i < contest->workloads.cell_count; i++)
        shows_source |= evidence_shows_source(&contest->bouts[i].mounts[PLAIN].evidence);
    if (is_unclear)
        print_wrapped(stdout, "Note:", 6,
                      "An unclear interval includes 5%%, below which a cost "
                      "counts as hidden. A larger --seconds narrows it.");
    if (shows_source)
        print_wrapped(stdout, "Note:", 6,
                      "The directory was often slower than the modelled device, "
                      "so the figures are partly the directory's. The fastest is one in memory, "
                      "such as /dev/shm, and even that can be slower than NVMe.");
}

static int report(struct contest *contest, const struct subject *subject, bool as_json)
{
    const size_t step = contest->side_count - 1, count = contest->workloads.cell_count * step;
    struct answer *answers = pool_alloc(&contest->pool, count * sizeof(*answers));
    const char *library = contest->bouts[0].mounts[ENCRYPTED].gcm_library;
    struct error error;
    const int err =
        answers ? find_answers(contest, answers, &error) : fail(&error, -ENOMEM, "out of memory");

    if (err || !answers)
        return conclude(err, &error);
    if (as_json)
        return contest_print_json(contest, answers, count,
                                  json_pack("{si ss ss s{ss sb}}", "schema", 1, "cipher",
                                            subject->cipher, "gcm_library", library, "device",
                                            "name",
                                            *subject->device ? subject->profile.name : "source",
                                            "modelled", *subject->device != '\0'));
    print_headline(answers, count, step, subject);
    print_table(answers, count, step);
    contest_print_method(contest);
    if (strstr(subject->cipher, "gcm"))
        print_line("GCM was run by the library %s.", library);
    print_wrapped(stdout, "", 0,
                  "%s\"Mostly\" is estimated from the mount's own timings: the "
                  "cipher's work, the format's extra I/O, or metadata, which is headers and keys.",
                  step > 1 ? "Native is the directory itself, so the last column is what adopting "
                             "measfs costs in all, FUSE included. "
                           : "");
    print_notes(contest, answers, count);
    return STATUS_OK;
}

static int run(const struct arguments *arguments)
{
    static struct contest contest;
    struct subject subject = {0};
    struct error error;
    int status;

    if (arguments->operand_count - arguments->command_word_count != 1)
        return wrong_call(arguments->command, "give one directory, and any command after --");
    status = read_cipher(arguments, &subject.cipher);
    if (status == STATUS_OK)
        status = conclude(find_subject(&subject, arguments, &error), &error);
    if (status != STATUS_OK)
        return status;
    status =
        contest_plan(&contest, arguments, takes_direct_io(subject.directory) ? "direct" : "cold");
    if (status == STATUS_OK) {
        add_sides(&contest, &subject);
        status = conclude(contest_run(&contest, &error), &error);
    }
    if (status == STATUS_OK)
        status = report(&contest, &subject, arguments->flags[FLAG_JSON]);
    pool_release(&contest.pool);
    return status;
}

const struct command cost_command = {
    .name = "cost",
    .operands = "DIRECTORY [-- COMMAND...]",
    .summary = "measure what encryption costs on a disk",
    .details =
        "Runs the same work in scratch folders of DIRECTORY in three ways, which take short\n"
        "turns: natively, on plain files in measfs, and on encrypted ones. It needs no\n"
        "mount and no root, and removes its folders. The default workloads take about half\n"
        "a minute and bypass the page cache. measfs bench --help lists all workloads.\n\n"
        "COMMAND runs again and again in each folder, which is empty at first. --prepare\n"
        "can fill it. With --device, DIRECTORY should be in memory.",
    .example = "measfs cost /data -- tar xf /srv/linux.tar",
    .flags = TAKES_CONTEST_FLAGS | TAKES(FLAG_DEVICE) | TAKES(FLAG_CIPHER) | TAKES(FLAG_CRYPTO),
    .run = run,
};
