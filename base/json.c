#include "base/json.h"

#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <string.h>

static int parse_object(const char *bytes, size_t size, json_t **root, struct error *error)
{
    json_error_t fault;
    struct text text;
    int err = text_from_bytes(&text, bytes, size, error);

    if (err)
        return fail_in(error, err, "line 1");
    *root = json_loadb(text.bytes, text.size, JSON_REJECT_DUPLICATES, &fault);
    if (!*root)
        return fail(error, -EINVAL, "line %d: %s", fault.line, fault.text);
    if (json_is_object(*root))
        return 0;
    json_decref(*root);
    *root = NULL;
    return fail(error, -EINVAL, "line 1: expected an object");
}

int json_load_object(const char *path, size_t max_bytes, json_t **root, struct error *error)
{
    char *bytes = malloc(max_bytes + 1);
    const ssize_t size = bytes ? read_path_to_end(path, bytes, max_bytes) : -ENOMEM;
    int err;

    *root = NULL;
    if (size == -EFBIG)
        err = fail(error, -EINVAL, "longer than %zu MiB", max_bytes >> 20);
    else if (size < 0)
        err = fail(error, -EINVAL, "%s", strerror((int)-size));
    else
        err = parse_object(bytes, (size_t)size, root, error);
    free(bytes);
    return fail_in(error, err, "%s", path);
}

int fields_from_json(const struct field *fields, void *into, const json_t *object,
                     const char *prefix, struct error *error)
{
    for (const struct field *field = fields; field->name; field++) {
        const json_t *value = json_object_get(object, field->name);
        double number = json_number_value(value);
        bool is_valid = json_is_number(value);

        if (!value && field->is_optional)
            continue;
        if (!value)
            return fail(error, -EINVAL, "\"%s%s\" is missing", prefix, field->name);
        if (json_is_string(value) && strstr(field->name, "_bytes"))
            is_valid = parse_bytes(json_string_value(value), &number);
        if (!is_valid || !(number >= field->min && number <= field->max))
            return fail(error, -EINVAL, "\"%s%s\" must be a number from %g to %g", prefix,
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

uint64_t count_at(const json_t *object, const char *key)
{
    const json_int_t value = json_integer_value(json_object_get(object, key));

    return value > 0 ? (uint64_t)value : 0;
}

double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

bool flag_at(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

const char *string_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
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

json_t *json_joined(json_t *object, json_t *more)
{
    if (json_object_update_new(object, more) == 0)
        return object;
    json_decref(object);
    return NULL;
}

json_t *json_printable(const char *text)
{
    json_t *value = json_string(text);
    char *escaped;

    /* JSON can carry any text that is UTF-8. */
    if (value)
        return value;
    escaped = text_printable(text);
    value = json_string(escaped);
    free(escaped);
    return value;
}
