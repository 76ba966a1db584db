#include "cli/screen/terminal.h"

#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

static SCREEN *screen;
static bool uses_colour;
static int cursor_row, cursor_column;

/* Each layer also has its own letter, so colour only helps. */
static void choose_colours(void)
{
    const short colours[] = {COLOR_BLUE, COLOR_YELLOW, COLOR_CYAN, COLOR_MAGENTA};
    const char *refusal = getenv("NO_COLOR");

    uses_colour =
        !(refusal && *refusal) && has_colors() && start_color() == OK && use_default_colors() == OK;
    for (short layer = PROF_FUSE; uses_colour && layer < PROF_LAYERS; layer++)
        init_pair(layer, colours[layer - PROF_FUSE], -1);
}

int terminal_open(struct error *error)
{
    const char *type = getenv("TERM");

    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return fail(error, -ENOTTY, "this needs a terminal; without one, use measfs stats MOUNT 1");
    setlocale(LC_CTYPE, "");
    screen = newterm(NULL, stdout, stdin);
    if (!screen)
        return fail(error, -ENOTTY, "the terminal type '%s' is unknown; set TERM",
                    type ? type : "");
    cbreak();
    noecho();
    keypad(stdscr, true);
    curs_set(0);
    choose_colours();
    return 0;
}

void terminal_close(void)
{
    endwin();
    delscreen(screen);
}

attr_t terminal_colour(enum prof_layer layer)
{
    return uses_colour ? COLOR_PAIR(layer) : A_NORMAL;
}

void terminal_row(int row)
{
    cursor_row = row;
    cursor_column = 0;
}

/* What takes no column, such as a change of direction, is no more welcome than an escape. */
static void put(attr_t style, wchar_t character)
{
    const int width = wcwidth(character) > 0 ? wcwidth(character) : 1;

    if (wcwidth(character) <= 0)
        character = L'?';
    attrset((int)style);
    if (cursor_row < LINES && cursor_column + width <= COLS)
        mvaddnwstr(cursor_row, cursor_column, &character, 1);
    cursor_column += width;
}

void terminal_print(attr_t style, const char *format, ...)
{
    char text[2048];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    for (const char *at = text; *at;) {
        wchar_t character;
        const int length = mbtowc(&character, at, strlen(at));

        put(style, length > 0 ? character : L'?');
        at += length > 0 ? length : 1;
    }
}

void terminal_repeat(attr_t style, char character, int count)
{
    for (int i = 0; i < count; i++)
        put(style, (wchar_t)character);
}
