#include "workloads/report/escape.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

static bool looks_like_formula(const char *text)
{
    return *text && (strchr("=+-@", text[strspn(text, " ")]) || (unsigned char)*text < ' ');
}

static void put_byte(FILE *out, enum medium medium, char byte)
{
    if ((medium == TO_HTML && strchr("<>&\"'", byte)) ||
        (medium == TO_MARKDOWN && strchr("<>&|@", byte)))
        fprintf(out, "&#%d;", byte);
    else if (medium == TO_MARKDOWN && strchr("\\`*_[]~$#", byte))
        fprintf(out, "\\%c", byte);
    /* gnuplot looks for commands in backquotes before it has understood a doubled quote. */
    else if (medium == TO_GNUPLOT && byte == '\'')
        fputs("\xe2\x80\x99", out);
    else if (medium == TO_CSV && byte == '"')
        fputs("\"\"", out);
    else
        fputc(byte, out);
}

static void put_shell_word(FILE *out, const char *word)
{
    const char safe[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789=./_-";
    const char *quote = !*word || word[strspn(word, safe)] ? "'" : "";

    fputs(quote, out);
    for (; *word; word++)
        fputs(*word == '\'' ? "'\\''" : (char[]){*word, '\0'}, out);
    fputs(quote, out);
}

const char *shell_word(const char *text, struct pool *pool)
{
    char *word = NULL;
    size_t size;
    FILE *out = open_memstream(&word, &size);

    if (out) {
        put_shell_word(out, text);
        fclose(out);
    }
    return pool_own(pool, word, free) ? word : "";
}

void put_text(FILE *out, enum medium medium, const char *text)
{
    const char *quote = medium == TO_CSV ? "\"" : medium == TO_GNUPLOT ? "'" : "";

    fputs(quote, out);
    if (medium == TO_CSV && looks_like_formula(text))
        fputc('\'', out);
    while (*text) {
        const struct character next = text_character(text);

        for (size_t i = 0; next.is_printable && i < next.size; i++)
            put_byte(out, medium, text[i]);
        if (!next.is_printable)
            fputc(medium == TO_HTML && *text == '\n' ? '\n' : ' ', out);
        text += next.size;
    }
    fputs(quote, out);
}
