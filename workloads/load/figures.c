#include "workloads/load/figures.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define MAX_NUMBER 1e14

static void release_code(void *code)
{
    pcre2_code_free(code);
}

static int explain(int code, const char *expression, struct error *error)
{
    PCRE2_UCHAR cause[256];

    pcre2_get_error_message(code, cause, sizeof(cause));
    return fail(error, -EINVAL, "'%.200s': %s", expression, cause);
}

int figure_compile(struct figure_pattern *pattern, const char *expression, struct pool *pool,
                   struct error *error)
{
    uint32_t groups = 0;
    PCRE2_SIZE offset;
    int cause;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)expression, PCRE2_ZERO_TERMINATED, PCRE2_MULTILINE,
                                     &cause, &offset, NULL);

    if (!code)
        return explain(cause, expression, error);
    pcre2_pattern_info(code, PCRE2_INFO_CAPTURECOUNT, &groups);
    *pattern = (struct figure_pattern){expression, pool_own(pool, code, release_code)};
    if (groups == 0)
        return fail(error, -EINVAL,
                    "'%.200s' needs a group around the number, as in 'tps = ([0-9.]+)'",
                    expression);
    return pool_check(pool, error);
}

/* Returns 0, or an error of PCRE2's. A group that took no part in the match is empty. */
static int find_last(const pcre2_code *code, struct text output, struct text *group)
{
    pcre2_match_data *match = pcre2_match_data_create_from_pattern(code, NULL);
    int groups = match ? 1 : PCRE2_ERROR_NOMEMORY;

    *group = (struct text){0};
    for (size_t from = 0; groups > 0 && from <= output.size;) {
        const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(match);

        groups = pcre2_match(code, (PCRE2_SPTR)output.bytes, output.size, from, 0, match, NULL);
        if (groups <= 0)
            break;
        *group = groups > 1 && ends[2] != PCRE2_UNSET
                     ? (struct text){output.bytes + ends[2], ends[3] - ends[2]}
                     : (struct text){"", 0};
        from = MAX(ends[1], from + 1);
    }
    pcre2_match_data_free(match);
    return groups > 0 || (groups == PCRE2_ERROR_NOMATCH && group->bytes) ? 0 : groups;
}

int figure_find(const struct figure_pattern *pattern, struct text output, double *number,
                struct error *error)
{
    struct text group;
    const int cause = find_last(pattern->code, output, &group);
    char digits[64];

    if (cause == PCRE2_ERROR_NOMATCH)
        return fail(error, -ENODATA, "nothing that the command printed matches '%.200s'",
                    pattern->expression);
    if (cause)
        return explain(cause, pattern->expression, error);
    group = text_trimmed(group);
    snprintf(digits, sizeof(digits), "%.*s", (int)group.size, group.bytes);
    if (group.size >= sizeof(digits) || !text_to_real(digits, 0, MAX_NUMBER, number))
        return fail(error, -EINVAL, "'%.200s' found '%s', and not a number such as 1234.5",
                    pattern->expression, digits);
    return 0;
}
