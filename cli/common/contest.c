#include "cli/common/contest.h"

#include "cli/common/output.h"
#include "cli/common/plan_flags.h"
#include "prof/report/report.h"
#include "workloads/bench/run.h"

#include <math.h>

#define DEFAULT_WORKLOADS "seq-read,seq-write,rand-read,rand-write,metadata,database"

/* The stopping rule's time for all workloads, so that the default ones take half a minute. */
#define TOTAL_S 24.0
#define LEAST_S 4.0 /* for one of many */
#define MOST_S  20.0

/* With fewer rounds, Student's t would make the interval several times as wide. */
#define MIN_ROUNDS 6

/* Only the workloads and their parameters are wanted of the plan, so one cell for each will do. */
static bool set_defaults(struct plan *plan, const char *workloads, const char *cache)
{
    const char *const defaults[][2] = {
        {"targets", "tmpfs"}, {"variants", "plain"}, {"workloads", workloads}, {"cache", cache}};
    bool is_set = true;

    for (size_t i = 0; i < sizeof(defaults) / sizeof(defaults[0]); i++)
        is_set &= plan_override(plan, defaults[i][0],
                                (struct texts){1, (const char *[]){defaults[i][1]}});
    return is_set;
}

/* The command runs in another directory, but a path like ./build.sh was meant from this one. */
static const char *const *command_from(struct contest *contest, char **words, int count)
{
    const char **argv = pool_alloc(&contest->pool, ((size_t)count + 1) * sizeof(*argv));
    char here[PATH_MAX];

    for (int i = 0; argv && i < count; i++)
        argv[i] = words[i];
    if (argv && !contest->runs_commands_in_place && words[0][0] != '/' && strchr(words[0], '/') &&
        access(words[0], X_OK) == 0 && getcwd(here, sizeof(here)))
        argv[0] = pool_text(&contest->pool, "%s/%s", here, words[0]);
    return argv;
}

int contest_plan(struct contest *contest, const struct arguments *arguments, const char *cache)
{
    const int words = arguments->command_word_count;
    struct plan *plan = &contest->workloads.plan;
    struct error error;
    int status, err;

    if (words && arguments->flags[FLAG_WORKLOAD])
        return wrong_call(arguments->command, "give --workload or a command, not both");
    status = read_seconds(arguments, MAX_SECONDS, &contest->seconds);
    if (status != STATUS_OK)
        return status;
    contest->workloads.pool = &contest->pool;
    contest->preparation = arguments->flags[FLAG_PREPARE];
    contest->before_turn = arguments->flags[FLAG_BEFORE];
    if (words)
        contest->argv =
            command_from(contest, arguments->operands + arguments->operand_count - words, words);
    err = plan_read(plan, NULL, &contest->pool, &error);
    /* A command cannot be made to bypass the page cache, so no side does by default. */
    if (!err &&
        !set_defaults(plan, words ? "command=-" : DEFAULT_WORKLOADS, words ? "warm" : cache))
        err = fail(&error, -ENOMEM, "out of memory");
    status = err ? conclude(err, &error) : plan_take_flags(plan, arguments, NULL, &contest->pool);
    return status != STATUS_OK ? status
                               : conclude(experiment_expand(&contest->workloads, &error), &error);
}

static void show_progress(void *context, double share)
{
    struct contest *contest = context;
    const size_t count = contest->workloads.cell_count;
    size_t done = 0;

    while (done + 1 < count && contest->bouts[done + 1].cell)
        done++;
    status_show(&contest->status, "[%zu/%zu] measuring %s: %.0f%%", done + 1, count,
                contest->bouts[done].label, 100 * share);
}

static int prepare_sides(const struct contest *contest, const struct side *sides,
                         struct error *error)
{
    int err = 0;

    for (size_t i = 0; !err && contest->preparation && i < contest->side_count; i++)
        err = side_prepare(&sides[i], contest->preparation, error);
    return err;
}

static int play_bout(struct contest *contest, struct bout *bout, struct match *match,
                     struct error *error)
{
    int err = match_set_up(match, error);

    if (!err && !contest->runs_commands_in_place)
        err = prepare_sides(contest, match->sides, error);
    if (!err)
        err = match_play(match, error);
    bout->slice_s = match->slice_s;
    for (size_t i = 0; !err && i < match->count; i++) {
        bout->tracks[i] = match->sides[i].track;
        err = mount_view_take(&bout->mounts[i], &match->sides[i], &contest->pool, error);
    }
    match_tear_down(match);
    return err;
}

static int run_bout(struct contest *contest, struct bout *bout, struct error *error)
{
    const double own_share_s = TOTAL_S / (double)contest->workloads.cell_count;
    struct side sides[MAX_SIDES];
    struct match match = {
        .sides = sides,
        .count = contest->side_count,
        .baseline = contest->baseline,
        .seconds =
            contest->seconds > 0 ? contest->seconds : fmin(fmax(own_share_s, LEAST_S), MOST_S),
        .min_rounds = MIN_ROUNDS,
        .may_stop_early = contest->seconds <= 0,
        .repeats_fixed_work = true,
        .show_progress = show_progress,
        .context = contest,
    };

    for (size_t i = 0; i < match.count; i++) {
        sides[i] = contest->sides[i];
        sides[i].job =
            job_of(bout->cell, match.seconds / (double)match.count, contest->workloads.plan.seed);
        sides[i].job.variant = sides[i].name;
        sides[i].job.argv = contest->argv;
        sides[i].before_turn = contest->before_turn;
        sides[i].works_in_place =
            contest->runs_commands_in_place && strcmp(bout->cell->workload, "command") == 0;
    }
    show_progress(contest, 0);
    return fail_in(error, play_bout(contest, bout, &match, error), "%s", bout->label);
}

int contest_run(struct contest *contest, struct error *error)
{
    const struct cell *cells = contest->workloads.cells;
    const size_t count = contest->workloads.cell_count;
    int err;

    stop_on_signals();
    contest->bouts = pool_alloc(&contest->pool, count * sizeof(*contest->bouts));
    err = pool_check(&contest->pool, error);
    if (!err && contest->runs_commands_in_place)
        err = prepare_sides(contest, contest->sides, error);
    for (size_t i = 0; !err && contest->bouts && i < count; i++) {
        contest->bouts[i].cell = &cells[i];
        contest->bouts[i].label = contest->argv ? "command" : cells[i].label;
        err = run_bout(contest, &contest->bouts[i], error);
    }
    status_clear(&contest->status);
    return err;
}

int contest_answer(const struct contest *contest, const struct bout *bout, size_t side,
                   size_t baseline, struct answer *answer, struct error *error)
{
    *answer = (struct answer){.workload = bout->cell->workload,
                              .label = bout->label,
                              .unit = bout->cell->unit,
                              .baseline = contest->sides[baseline].name,
                              .side = contest->sides[side].name,
                              .slice_s = bout->slice_s};
    if (answer_from_tracks(answer, &bout->tracks[side], &bout->tracks[baseline],
                           contest->seconds <= 0))
        return 0;
    return fail(error, -ENODATA, "%s: %s or %s did too little to be compared", bout->label,
                answer->baseline, answer->side);
}

/* One sentence if all sides are in one place. */
static void print_stacks(const struct contest *contest)
{
    const struct side *sides = contest->sides;
    const bool is_one_place = sides[0].place == sides[1].place;

    for (size_t i = 0; i < (is_one_place ? 1 : contest->side_count); i++)
        print_wrapped(stdout, "", 0, "Under %s: %s.",
                      is_one_place ? "the directory" : sides[i].name,
                      stack_words_under(sides[i].place).text);
}

void contest_print_method(const struct contest *contest)
{
    const struct texts states = contest->workloads.plan.cache;
    const char *state = states.count == 1 ? states.items[0] : "";
    size_t fewest = SIZE_MAX;

    for (size_t i = 0; i < contest->workloads.cell_count; i++)
        fewest =
            fewest < contest->bouts[i].tracks->rounds ? fewest : contest->bouts[i].tracks->rounds;
    print_wrapped(
        stdout, "", 0,
        "A cost is the share of throughput that is lost, with its 95%% interval. The sides "
        "took turns, %s%zu each, and each paid for flushing what it wrote. %s",
        contest->workloads.cell_count > 1 ? "at least " : "", fewest,
        strcmp(state, "direct") == 0 ? "The page cache was bypassed."
        : strcmp(state, "cold") == 0 ? "The page cache was in use, and began empty."
        : strcmp(state, "warm") == 0 ? "The page cache was in use, and warm."
                                     : "");
    print_stacks(contest);
}

static json_t *side_json(const struct contest *contest, const struct bout *bout, size_t index)
{
    const struct track *track = &bout->tracks[index];
    const struct work work = batches_sum(track->batches, track->count).all;
    struct evidence evidence = bout->mounts[index].evidence;
    struct stack stack;

    stack_discover(&stack, "", contest->sides[index].place);
    evidence.command_s = work.seconds;
    /* clang-format off */
    return json_pack("{ss ss ss ss ss sf sf so so*}",
                     "workload", bout->cell->workload,
                     "label", bout->label,
                     "side", contest->sides[index].name,
                     "cache", bout->cell->parameters.cache,
                     "unit", bout->cell->unit,
                     "throughput", work.amount / work.seconds,
                     "seconds", work.seconds,
                     "stack", stack_json(&stack, NULL),
                     "stats", contest->sides[index].is_mounted
                         ? json_pack("{si so}", "schema", 1, "evidence", evidence_json(&evidence))
                         : NULL);
    /* clang-format on */
}

int contest_print_json(const struct contest *contest, const struct answer *answers, size_t count,
                       json_t *more)
{
    json_t *comparisons = json_array(), *sides = json_array();

    for (size_t i = 0; i < count; i++)
        comparisons = json_with_item(comparisons, answer_json(&answers[i]));
    for (size_t i = 0; i < contest->workloads.cell_count; i++)
        for (size_t side = 0; side < contest->side_count; side++)
            sides = json_with_item(sides, side_json(contest, &contest->bouts[i], side));
    return print_json(json_with(json_with(more, "comparisons", comparisons), "sides", sides));
}
