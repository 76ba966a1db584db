#include "prof/text/fields.h"

#include "prof/text/utf8.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

int complain(const struct complaint *complaint, const char *format, ...)
{
    char message[512];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);
    snprintf(complaint->text, complaint->size, "%s: %s", complaint->file, message);
    return -EINVAL;
}

/* Returns the size, which is one too many for a file that is too long, or a negative errno. */
static ssize_t read_file(const char *path, char *text, size_t max_bytes)
{
    /* Opening a FIFO that nobody writes must not hang a daemon. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    ssize_t got = fd < 0 || fcntl(fd, F_SETFL, 0) != 0 ? -1 : 1;
    size_t size = 0;

    while (got > 0 && size <= max_bytes) {
        got = TEMP_FAILURE_RETRY(read(fd, text + size, max_bytes + 1 - size));
        size += got > 0 ? (size_t)got : 0;
    }
    got = got < 0 ? -errno : (ssize_t)size;
    if (fd >= 0)
        close(fd);
    return got;
}

static json_t *parse_object(const char *text, size_t size, const struct complaint *complaint)
{
    const size_t mark = utf8_mark_length(text, size);
    json_error_t error;
    json_t *root = json_loadb(text + mark, size - mark, JSON_REJECT_DUPLICATES, &error);

    if (!root && memchr(text, 0, size))
        complain(complaint, "line 1: UTF-16 or binary data; save it as UTF-8");
    else if (!root)
        complain(complaint, "line %d: %s", error.line, error.text);
    else if (!json_is_object(root))
        complain(complaint, "line 1: expected an object");
    else
        return root;
    json_decref(root);
    return NULL;
}

json_t *json_load_object(const struct complaint *complaint, size_t max_bytes)
{
    char *text = malloc(max_bytes + 1);
    ssize_t size = text ? read_file(complaint->file, text, max_bytes) : -ENOMEM;
    json_t *root = NULL;

    if (size < 0)
        complain(complaint, "%s", strerror((int)-size));
    else if ((size_t)size > max_bytes)
        complain(complaint, "longer than %zu MiB", max_bytes >> 20);
    else
        root = parse_object(text, (size_t)size, complaint);
    free(text);
    return root;
}

bool parse_bytes(const char *text, double *bytes)
{
    const char units[] = "kKmMgGtT";
    const char *unit;
    char *rest;

    *bytes = strtod(text, &rest);
    if (rest == text)
        return false;
    rest += strspn(rest, " ");
    unit = *rest ? strchr(units, *rest) : NULL;
    if (unit) {
        *bytes *= (double)(UINT64_C(1024) << 10 * ((unit - units) / 2));
        rest += rest[1] == 'i' || rest[1] == 'I' ? 2 : 1;
    }
    return !*rest || strcasecmp(rest, "b") == 0;
}

int fields_from_json(const struct field *fields, void *into, const json_t *object,
                     const char *prefix, const struct complaint *complaint)
{
    for (const struct field *field = fields; field->name; field++) {
        const json_t *value = json_object_get(object, field->name);
        double number = json_number_value(value);
        bool is_valid = json_is_number(value);

        if (!value && field->is_optional)
            continue;
        if (!value)
            return complain(complaint, "\"%s%s\" is missing", prefix, field->name);
        if (json_is_string(value) && strstr(field->name, "_bytes"))
            is_valid = parse_bytes(json_string_value(value), &number);
        if (!is_valid || !(number >= field->min && number <= field->max))
            return complain(complaint, "\"%s%s\" must be a number from %g to %g", prefix,
                            field->name, field->min, field->max);
        memcpy((char *)into + field->offset, &number, sizeof(number));
    }
    return 0;
}

json_t *fields_to_json(const struct field *fields, const void *from)
{
    json_t *object = json_object();

    for (const struct field *field = fields; field->name; field++) {
        double number;

        memcpy(&number, (const char *)from + field->offset, sizeof(number));
        object = json_with(object, field->name,
                           number == (double)(json_int_t)number ? json_integer((json_int_t)number)
                                                                : json_real(number));
    }
    return object;
}

json_t *json_with(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

json_t *json_with_item(json_t *array, json_t *value)
{
    if (json_array_append_new(array, value) == 0)
        return array;
    json_decref(array);
    return NULL;
}
