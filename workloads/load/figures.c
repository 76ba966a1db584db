#include "workloads/load/figures.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define MAX_NUMBER 1e14

/* What can stand between the digits of one number, and what can multiply it. */
#define SEPARATORS  ",.'_"
#define MULTIPLIERS "kKMGT"

/* An error shows so many bytes on each side of a number. */
#define SHOWN_AROUND 12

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
    *pattern = (struct figure_pattern){expression, pool_own(pool, code, release_code),
                                       pool_alloc(pool, sizeof(struct unit_word))};
    if (groups == 0)
        return fail(error, -EINVAL,
                    "'%.200s' needs a group around the number, as in 'tps = ([0-9.]+)'",
                    expression);
    return pool_check(pool, error);
}

/* Offsets in the output. A group that took no part in the match is empty. */
struct match {
    size_t from, to;
    size_t group_from, group_to;
};

/* Returns 0, or an error of PCRE2's. */
static int find_last(const pcre2_code *code, struct text output, struct match *last)
{
    pcre2_match_data *data = pcre2_match_data_create_from_pattern(code, NULL);
    int groups = data ? 1 : PCRE2_ERROR_NOMEMORY;
    bool has_matched = false;

    for (size_t from = 0; groups > 0 && from <= output.size;) {
        const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(data);

        groups = pcre2_match(code, (PCRE2_SPTR)output.bytes, output.size, from, 0, data, NULL);
        if (groups <= 0)
            break;
        *last = groups > 1 && ends[2] != PCRE2_UNSET
                    ? (struct match){ends[0], ends[1], ends[2], ends[3]}
                    : (struct match){ends[0], ends[1], 0, 0};
        has_matched = true;
        from = MAX(ends[1], from + 1);
    }
    pcre2_match_data_free(data);
    return groups > 0 || (groups == PCRE2_ERROR_NOMATCH && has_matched) ? 0 : groups;
}

/* NUL outside the output. An offset before its start has wrapped around, and is outside too. */
static unsigned char byte_at(struct text output, size_t offset)
{
    return offset < output.size ? (unsigned char)output.bytes[offset] : '\0';
}

static bool is_among(unsigned char byte, const char *bytes)
{
    return byte && strchr(bytes, byte);
}

static size_t digits_at(struct text output, size_t offset)
{
    size_t count = 0;

    while (isdigit(byte_at(output, offset + count)))
        count++;
    return count;
}

/* Some languages group digits by a narrow space or an apostrophe outside ASCII. `step` is 1 or -1.
 */
static bool leads_to_digit(struct text output, size_t offset, int step)
{
    size_t skipped = 0;

    for (; skipped < 3 && byte_at(output, offset) >= 0x80; skipped++)
        offset += (size_t)step;
    return skipped && isdigit(byte_at(output, offset));
}

/* What the expression itself has matched beside the group is taken to be meant. */
static bool continues_before(struct text output, struct match match)
{
    const unsigned char last = byte_at(output, match.group_from - 1);
    const bool follows_digit = isdigit(byte_at(output, match.group_from - 2));

    if (match.from < match.group_from || match.group_from == 0)
        return isdigit(last);
    return isdigit(last) || leads_to_digit(output, match.group_from - 1, -1) ||
           (last == '-' && !isalnum(byte_at(output, match.group_from - 2))) ||
           (follows_digit && is_among(last, SEPARATORS "eE")) ||
           (follows_digit && last == ' ' && digits_at(output, match.group_from) == 3);
}

static bool continues_after(struct text output, struct match match)
{
    const size_t end = match.group_to;
    const unsigned char next = byte_at(output, end), then = byte_at(output, end + 1);

    if (match.to > end)
        return isdigit(next);
    return isdigit(next) || leads_to_digit(output, end, 1) ||
           (is_among(next, SEPARATORS) && isdigit(then)) ||
           (next == ' ' && digits_at(output, end + 1) == 3 &&
            !memchr(output.bytes + match.group_from, '.', end - match.group_from) &&
            end - match.group_from <= 3) ||
           (is_among(next, "eE") && (isdigit(then) || is_among(then, "+-"))) ||
           (is_among(next, MULTIPLIERS) && !isalpha(then));
}

static struct unit_word unit_after(struct text output, size_t offset)
{
    struct unit_word unit = {.is_known = true};

    while (isblank(byte_at(output, offset)))
        offset++;
    for (size_t i = 0; i < sizeof(unit.text) - 1; i++, offset++) {
        const unsigned char byte = byte_at(output, offset);

        if (!isalpha(byte) && byte != '/' && byte < 0x80)
            break;
        unit.text[i] = (char)byte;
    }
    return unit;
}

/* As "kB/s", "MiB" and "us" do, but not "ok" or "microseconds". */
static bool has_prefix(const char *unit)
{
    return is_among((unsigned char)*unit, MULTIPLIERS "mun\xc2") && strcspn(unit, "/") <= 5;
}

static int check_unit(const struct figure_pattern *pattern, struct unit_word unit,
                      struct error *error)
{
    const struct unit_word *first = pattern->unit;

    if (!first->is_known)
        *pattern->unit = unit;
    if (strcmp(first->text, unit.text) == 0 || !(has_prefix(first->text) || has_prefix(unit.text)))
        return 0;
    return fail(error, -EINVAL,
                "'%.200s' found a number in '%s', and earlier one in '%s'; let the command print "
                "one unit",
                pattern->expression, unit.text, first->text);
}

static int refuse_part(const struct figure_pattern *pattern, struct text output, struct match match,
                       const char *digits, struct error *error)
{
    size_t from = match.group_from, to = match.group_to;

    while (from + SHOWN_AROUND > match.group_from && isprint(byte_at(output, from - 1)))
        from--;
    while (to < match.group_to + SHOWN_AROUND && isprint(byte_at(output, to)))
        to++;
    return fail(error, -EINVAL,
                "'%.200s' found '%s' in '%.*s', which may be only a part of the figure; let the "
                "command print plain numbers such as 1234.5, or match what stands beside this one",
                pattern->expression, digits, (int)(to - from), output.bytes + from);
}

int figure_find(const struct figure_pattern *pattern, struct text output, double *number,
                struct error *error)
{
    struct match match = {0};
    const int cause = find_last(pattern->code, output, &match);
    struct text group;
    char digits[64];

    if (cause == PCRE2_ERROR_NOMATCH)
        return fail(error, -ENODATA, "nothing that the command printed matches '%.200s'",
                    pattern->expression);
    if (cause)
        return explain(cause, pattern->expression, error);
    group = text_trimmed(
        (struct text){output.bytes + match.group_from, match.group_to - match.group_from});
    snprintf(digits, sizeof(digits), "%.*s", (int)group.size, group.bytes);
    if (group.size >= sizeof(digits) || !text_to_real(digits, 0, MAX_NUMBER, number))
        return fail(error, -EINVAL, "'%.200s' found '%s', and not a number such as 1234.5",
                    pattern->expression, digits);
    match.group_from = (size_t)(group.bytes - output.bytes);
    match.group_to = match.group_from + group.size;
    if (continues_before(output, match) || continues_after(output, match))
        return refuse_part(pattern, output, match, digits, error);
    return check_unit(pattern, unit_after(output, match.group_to), error);
}
