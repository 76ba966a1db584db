#include "base/text.h"
#include "prof/report/report.h"

#include <string.h>

/* How much of `text` goes on a line with room for `room` bytes: whole words where possible. */
static size_t line_length(const char *text, size_t room)
{
    const char *space;

    if (strlen(text) <= room)
        return strlen(text);
    space = memrchr(text, ' ', room + 1);
    return space && space > text ? (size_t)(space - text) : text_fitting(text, room);
}

void print_wrapped_within(FILE *out, int columns, const char *label, int indent, const char *text)
{
    do {
        const size_t length = line_length(text, (size_t)(columns - indent));

        fprintf(out, "%-*s%.*s\n", indent, label, (int)length, text);
        text += length + (text[length] == ' ');
        label = "";
    } while (*text);
}

__attribute__((format(printf, 5, 0))) static void print_paragraph(FILE *out, int columns,
                                                                  const char *label, int indent,
                                                                  const char *format, va_list args)
{
    /* The longest paragraph names two paths, and escaping may make four bytes of one. */
    char paragraph[9 * PATH_MAX];

    vsnprintf(paragraph, sizeof(paragraph), format, args);
    print_wrapped_within(out, columns, label, indent, paragraph);
}

void print_wrapped(FILE *out, const char *label, int indent, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    print_paragraph(out, WRAPPED_COLUMNS, label, indent, format, args);
    va_end(args);
}

void print_on_screen(FILE *out, const char *label, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    print_paragraph(out, SCREEN_COLUMNS, label, (int)strlen(label), format, args);
    va_end(args);
}
