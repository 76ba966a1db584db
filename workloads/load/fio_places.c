#include "workloads/load/fio_places.h"

#include "base/text.h"

#include <errno.h>
#include <string.h>

#define LEADS_OUT " can lead out of the directory that is measured; "

/* The others work on devices, on the network, or by a program or library that the job names. */
#define FILE_ENGINES                                                                               \
    "sync", "psync", "vsync", "pvsync", "pvsync2", "libaio", "io_uring", "posixaio", "mmap",       \
        "splice", "falloc", "ftruncate", "filecreate", "filestat", "filedelete", "dircreate",      \
        "dirstat", "dirdelete", "cpuio", "null"

/* fio takes ":" to separate files, "-" for its own input and output, and ${NAME} for a variable. */
static bool leads_out(const char *paths)
{
    return paths[0] == '/' || strstr(paths, ":/") || strstr(paths, "..") || strstr(paths, "${") ||
           strstr(paths, "$clientuid") || strcmp(paths, "-") == 0;
}

/* filename_format can put dots or a slash beside the name, so none of its parts may be just dots.
 */
int fio_check_job_name(const char *name, struct error *error)
{
    bool is_safe = name[0] && !strstr(name, "${") && !strstr(name, ":/");

    for (const char *part = name; is_safe && *part; part += *part == '/') {
        const size_t length = strcspn(part, "/");

        is_safe = strspn(part, ".") < length;
        part += length;
    }
    if (!is_safe)
        return fail(error, -EINVAL, "the job's name '%s'" LEADS_OUT "give a plain name", name);
    return 0;
}

int fio_check_option(const char *key, const char *value, struct error *error)
{
    /* fio reads any line that begins with "include" as that, and expands a variable anywhere. */
    if (strchr(key, '$') || strncmp(key, "include", strlen("include")) == 0)
        return fail(error, -EINVAL, "'%s'" LEADS_OUT "write the option or 'include FILE' out", key);
    if (IS_ONE_OF(key, "name"))
        return fio_check_job_name(value, error);
    if (IS_ONE_OF(key, "filename", "filename_format", "opendir", "write_iolog", "write_bw_log",
                  "write_lat_log", "write_iops_log", "write_hist_log") &&
        leads_out(value))
        return fail(error, -EINVAL, "%s=%s" LEADS_OUT "give a plain name", key, value);
    if (IS_ONE_OF(key, "ioengine") && !IS_ONE_OF(value, FILE_ENGINES))
        return fail(error, -EINVAL, "%s=%s" LEADS_OUT "use an engine for files, such as libaio",
                    key, value);
    if (IS_ONE_OF(key, "read_iolog", "replay_redirect", "merge_blktrace_file"))
        return fail(error, -EINVAL, "%s" LEADS_OUT "measfs replay plays such a log inside it", key);
    if (IS_ONE_OF(key, "profile", "cgroup", "ioscheduler"))
        return fail(error, -EINVAL, "%s" LEADS_OUT "leave it out", key);
    return 0;
}
