/* measfs report. */
#include "workloads/report/report.h"
#include "base/files.h"
#include "base/log.h"
#include "cli/common/measure.h"
#include "cli/common/output.h"
#include "workloads/results/saving.h"

#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

static int conclude_export(int count, const char *directory)
{
    if (count < 0)
        log_line(LOG_ERR, "cannot export the charts with gnuplot: %s", strerror(-count));
    else
        log_line(LOG_INFO, "%d %s in %s/charts, as SVG and PDF", count,
                 count == 1 ? "chart is" : "charts are", directory);
    return count < 0 ? STATUS_FAILED : STATUS_OK;
}

static struct path results_at(const char *operand)
{
    struct path path;
    struct stat attr;

    snprintf(path.text, sizeof(path.text), "%s%s", operand,
             stat(operand, &attr) == 0 && S_ISDIR(attr.st_mode) ? "/" RESULTS_NAME : "");
    return path;
}

static int analyse(struct analysis *analysis, const char *operand, struct pool *pool,
                   struct error *error)
{
    struct experiment *experiment = pool_alloc(pool, sizeof(*experiment));
    int err = pool_check(pool, error);

    if (err)
        return err;
    experiment->pool = pool;
    err = results_load(experiment, results_at(operand).text, error);
    return err ? err : analysis_make(analysis, experiment, error);
}

static int publish_one(const struct analysis *analysis, const struct arguments *arguments,
                       const char *directory, int dir_fd)
{
    const int status = publish_results(analysis, arguments, results_write, directory, dir_fd);
    const int fd = status == STATUS_OK ? saving_open_folder(dir_fd, "charts") : -1;

    if (status != STATUS_OK)
        return status;
    return conclude_export(fd < 0 ? fd : close_after(fd, report_export_charts(analysis, fd)),
                           directory);
}

static int write_page(const void *collection, FILE *out)
{
    return report_write_collection(print_html, collection, out);
}

static int publish_several(const struct collection *collection, const struct arguments *arguments,
                           const char *directory, int dir_fd)
{
    struct error error;
    int err, fd;

    if (faccessat(dir_fd, RESULTS_NAME, F_OK, 0) == 0)
        return conclude(fail(&error, -EEXIST,
                             "%s has the report of one measurement; give another --out", directory),
                        &error);
    err = saving_replace(dir_fd, "report.html", write_page, collection);
    if (err)
        return conclude(fail_errno(&error, err, "cannot write the report in %s", directory),
                        &error);
    if (arguments->flags[FLAG_JSON])
        results_write_collection(collection, stdout);
    else
        report_write_collection(arguments->flags[FLAG_MARKDOWN] ? print_markdown : print_text,
                                collection, stdout);
    fflush(stdout);
    log_line(LOG_INFO, "the report is %s/report.html", directory);
    fd = saving_open_folder(dir_fd, "charts");
    return conclude_export(fd < 0 ? fd : close_after(fd, report_export_collection(collection, fd)),
                           directory);
}

static int report_on(const struct arguments *arguments, struct pool *pool)
{
    struct collection collection = {.count = (size_t)arguments->operand_count};
    struct path first = results_at(arguments->operands[0]);
    const char *directory =
        arguments->flags[FLAG_OUT] ? arguments->flags[FLAG_OUT] : dirname(first.text);
    struct error error;
    int err = 0, dir_fd;

    for (size_t i = 0; !err && i < collection.count; i++) {
        collection.names[i] = arguments->operands[i];
        err = analyse(&collection.analyses[i], arguments->operands[i], pool, &error);
    }
    if (!err && collection.count > 1)
        err = collection_match(&collection, pool, &error);
    if (err)
        return conclude(err, &error);
    dir_fd = saving_open_folder(AT_FDCWD, directory);
    if (dir_fd < 0)
        return conclude(fail_errno(&error, dir_fd, "%s", directory), &error);
    return close_after(dir_fd,
                       collection.count > 1
                           ? publish_several(&collection, arguments, directory, dir_fd)
                           : publish_one(collection.analyses, arguments, directory, dir_fd));
}

static int run(const struct arguments *arguments)
{
    struct pool pool = {0};
    int status;

    if (arguments->operand_count > MAX_COLLECTED)
        return wrong_call(arguments->command, "one report holds at most %d results", MAX_COLLECTED);
    if (arguments->operand_count > 1 && !arguments->flags[FLAG_OUT])
        return wrong_call(arguments->command,
                          "give --out DIRECTORY for a report on several results");
    status = report_on(arguments, &pool);
    pool_release(&pool);
    return status;
}

const struct command report_command = {
    .name = "report",
    .operands = "RESULTS...",
    .summary = "make an experiment's report again, or one that compares several",
    .details = "Analyses RESULTS, a results.json or its directory, finished or not. Writes\n"
               "report.html, results.csv and every chart as SVG and PDF beside it, or into\n"
               "--out.\n\n"
               "With up to eight results, as from several hosts or dates, it writes one page into\n"
               "--out that says which costs, throughputs and latencies really differ.",
    .example = "measfs report db1/ db2/ --out both",
    .flags = TAKES(FLAG_OUT) | TAKES(FLAG_JSON) | TAKES(FLAG_MARKDOWN),
    .run = run,
};
