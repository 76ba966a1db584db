#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unictype.h>
#include <uninorm.h>
#include <unistd.h>
#include <unistr.h>

#define BYTE_ORDER_MARK     0xfeff
#define MAX_CHARACTER_BYTES 4

ssize_t read_to_end(int fd, void *into, size_t limit)
{
    for (size_t size = 0; size <= limit;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, (char *)into + size, limit + 1 - size));

        if (got <= 0)
            return got ? -errno : (ssize_t)size;
        size += (size_t)got;
    }
    return -EFBIG;
}

ssize_t read_path_to_end(const char *path, void *into, size_t limit)
{
    /* Opening a FIFO that nobody writes must not hang a daemon. */
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    ssize_t size = fd < 0 || fcntl(fd, F_SETFL, 0) != 0 ? -errno : read_to_end(fd, into, limit);

    if (fd >= 0)
        close(fd);
    return size;
}

int text_from_bytes(struct text *text, const void *bytes, size_t size, struct error *error)
{
    const uint8_t *start = bytes;
    ucs4_t first = 0;
    const int first_size = size ? u8_mbtouc(&first, start, size) : 0;
    const size_t mark = first == BYTE_ORDER_MARK ? (size_t)first_size : 0;

    *text = (struct text){(const char *)bytes + mark, size - mark};
    /* UTF-16 has no NUL if it is all Cyrillic, say, but then it begins with FF FE or FE FF. */
    if (memchr(bytes, 0, size) || (size >= 2 && start[0] + start[1] == 0xff + 0xfe))
        return fail(error, -EINVAL, "UTF-16 or binary data; save it as UTF-8");
    return 0;
}

bool text_next_line(struct text *rest, struct text *line)
{
    const char *end = rest->bytes + rest->size, *at = rest->bytes;

    while (at < end && *at != '\n' && *at != '\r')
        at++;
    *line = (struct text){rest->bytes, (size_t)(at - rest->bytes)};
    at += at < end && *at == '\r';
    at += at < end && *at == '\n';
    *rest = (struct text){at, (size_t)(end - at)};
    return at != line->bytes;
}

struct text text_trimmed(struct text text)
{
    while (text.size &&
           (!text.bytes[text.size - 1] || isspace((unsigned char)text.bytes[text.size - 1])))
        text.size--;
    while (text.size && isspace((unsigned char)*text.bytes))
        text = (struct text){text.bytes + 1, text.size - 1};
    return text;
}

bool text_is_word(struct text text, const char *word)
{
    return text.size == strlen(word) && strncasecmp(text.bytes, word, text.size) == 0;
}

bool text_to_switch(struct text text, bool *on)
{
    static const char *const words[] = {"0", "1", "off", "on", "false", "true", "no", "yes"};

    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (text_is_word(text_trimmed(text), words[i])) {
            *on = i % 2;
            return true;
        }
    }
    return false;
}

bool text_to_number(const char *text, uint64_t min, uint64_t max, uint64_t *number)
{
    char *end;

    if (!isdigit((unsigned char)text[0]))
        return false;
    errno = 0;
    *number = strtoull(text, &end, 10);
    return errno == 0 && *end == '\0' && *number >= min && *number <= max;
}

bool text_to_real(const char *text, double min, double max, double *number)
{
    char *end;

    *number = strtod(text, &end);
    return end != text && *end == '\0' && *number >= min && *number <= max;
}

struct character text_character(const char *text)
{
    ucs4_t code;
    const int size = u8_mbtoucr(&code, (const uint8_t *)text, strnlen(text, MAX_CHARACTER_BYTES));

    if (size < 0)
        return (struct character){1, false, false};
    return (struct character){(size_t)size,
                              !uc_is_general_category(code, UC_CONTROL) &&
                                  !uc_is_property_bidi_control(code),
                              uc_is_property_default_ignorable_code_point(code) ||
                                  uc_is_general_category(code, UC_LINE_SEPARATOR) ||
                                  uc_is_general_category(code, UC_PARAGRAPH_SEPARATOR)};
}

bool text_is_utf8(const char *text)
{
    return !u8_check((const uint8_t *)text, strlen(text));
}

struct text text_normalized(struct text text, bool is_composed, char *room)
{
    const uint8_t *bytes = (const uint8_t *)text.bytes;
    size_t size = NORMAL_FORM_GROWTH * text.size;

    if (u8_check(bytes, text.size) || !u8_normalize(is_composed ? UNINORM_NFC : UNINORM_NFD, bytes,
                                                    text.size, (uint8_t *)room, &size))
        return text;
    return (struct text){room, size};
}

size_t text_fitting(const char *text, size_t room)
{
    size_t size = 0;

    while (text[size] && size + text_character(text + size).size <= room)
        size += text_character(text + size).size;
    return size;
}

char *text_printable(const char *text)
{
    const size_t escape_size = sizeof("\\xff");
    char *copy = malloc(strlen(text) * (escape_size - 1) + 1);
    char *out = copy;

    if (!copy)
        return NULL;
    while (*text) {
        const struct character next = text_character(text);
        const bool is_shown = next.is_printable && !next.is_invisible;

        if (*text == '\\')
            *out++ = '\\';
        if (is_shown)
            out = mempcpy(out, text, next.size);
        else
            out += snprintf(out, escape_size, "\\x%02x", (unsigned char)*text);
        text += is_shown ? next.size : 1;
    }
    *out = '\0';
    return copy;
}

char *text_as_data(const char *text)
{
    for (const char *at = text; *at; at += text_character(at).size)
        if (!text_character(at).is_printable)
            return text_printable(text);
    return strdup(text);
}

bool path_is_within(const char *path, const char *directory)
{
    size_t length = strlen(directory);

    return strcmp(directory, "/") == 0 ||
           (strncmp(path, directory, length) == 0 && (path[length] == '/' || !path[length]));
}

bool text_is_one_of(const char *word, const char *const *list)
{
    while (*list && strcasecmp(word, *list) != 0)
        list++;
    return *list;
}
