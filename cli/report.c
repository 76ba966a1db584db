/* measfs report. */
#include "base/files.h"
#include "base/log.h"
#include "cli/common/measure.h"
#include "cli/common/output.h"
#include "workloads/report/publish.h"

#include <libgen.h>
#include <sys/stat.h>

static int export_charts(const struct experiment *experiment, const char *directory, int dir_fd)
{
    const int fd = mkdirat(dir_fd, "charts", ACCESSPERMS) == 0 || errno == EEXIST
                       ? openat(dir_fd, "charts", O_PATH | O_DIRECTORY | O_CLOEXEC)
                       : -1;
    const int count = fd < 0 ? -errno : close_after(fd, report_export_charts(experiment, fd));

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
    struct error error;
    struct stat attr;
    int err, dir_fd, status;

    snprintf(path, sizeof(path), "%s%s", operand,
             stat(operand, &attr) == 0 && S_ISDIR(attr.st_mode) ? "/" RESULTS_NAME : "");
    err = results_load(experiment, path, &error);
    directory = directory ? directory : dirname(path);
    dir_fd = err ? err : open_made_directory(directory, &error);
    if (dir_fd < 0)
        return conclude(dir_fd, &error);
    experiment_analyse(experiment);
    status = publish_results(experiment,
                             arguments->flags[FLAG_JSON]       ? results_write
                             : arguments->flags[FLAG_MARKDOWN] ? report_write_markdown
                             : experiment->plan.schemes.count  ? report_write_choice
                                                               : report_write_summary,
                             directory, dir_fd);
    if (status == STATUS_OK)
        status = export_charts(experiment, directory, dir_fd);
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
