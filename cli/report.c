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

static int export_charts(const struct analysis *analysis, const char *directory, int dir_fd)
{
    const int fd = saving_open_folder(dir_fd, "charts");
    const int count = fd < 0 ? fd : close_after(fd, report_export_charts(analysis, fd));

    if (count < 0)
        log_line(LOG_ERR, "cannot export the charts with gnuplot: %s", strerror(-count));
    else
        log_line(LOG_INFO, "%d charts are in %s/charts, as SVG and PDF", count, directory);
    return count < 0 ? STATUS_FAILED : STATUS_OK;
}

static int report_on(struct experiment *experiment, const struct arguments *arguments)
{
    const char *operand = arguments->operands[0], *directory = arguments->flags[FLAG_OUT];
    char path[PATH_MAX];
    struct analysis analysis;
    struct error error;
    struct stat attr;
    int err, dir_fd, status;

    snprintf(path, sizeof(path), "%s%s", operand,
             stat(operand, &attr) == 0 && S_ISDIR(attr.st_mode) ? "/" RESULTS_NAME : "");
    err = results_load(experiment, path, &error);
    if (!err)
        err = analysis_make(&analysis, experiment, &error);
    if (err)
        return conclude(err, &error);
    directory = directory ? directory : dirname(path);
    dir_fd = saving_open_folder(AT_FDCWD, directory);
    if (dir_fd < 0)
        return conclude(fail_errno(&error, dir_fd, "%s", directory), &error);
    status = publish_results(&analysis, arguments, results_write, directory, dir_fd);
    if (status == STATUS_OK)
        status = export_charts(&analysis, directory, dir_fd);
    return close_after(dir_fd, status);
}

static int run(const struct arguments *arguments)
{
    struct pool pool = {0};
    const int status = report_on(&(struct experiment){.pool = &pool}, arguments);

    pool_release(&pool);
    return status;
}

const struct command report_command = {
    .name = "report",
    .operands = "RESULTS",
    .summary = "make an experiment's report again, and export its charts",
    .details = "Analyses RESULTS, a results.json or its directory, finished or not. Writes\n"
               "report.html, results.csv and every chart as SVG and PDF beside it, or into\n"
               "--out.",
    .example = "measfs report results/",
    .flags = TAKES(FLAG_OUT) | TAKES(FLAG_JSON) | TAKES(FLAG_MARKDOWN),
    .run = run,
};
