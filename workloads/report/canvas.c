#include "workloads/report/canvas.h"

#include "base/process.h"
#include "base/text.h"
#include "workloads/report/escape.h"

#include <errno.h>
#include <stdarg.h>
#include <sys/mman.h>

#define WIDTH           880.0
#define TOP_MARGIN      36.0
#define BOTTOM_MARGIN   56.0
#define KEY_STEP        20.0
#define ROW_HEIGHT      30
#define PIXELS_PER_INCH 96.0

#define NOT_FOUND_BY_ENV 127

static int run_gnuplot(const char *flag, int input_fd, int output_fd)
{
    /* The scripts are UTF-8, and in any other locale gnuplot warns about each. */
    const char *const argv[] = {"env", "LC_ALL=C.UTF-8", "gnuplot", flag, NULL};
    const pid_t child = process_start(
        &(struct process_setup){.argv = argv, .input_fd = input_fd, .output_fd = output_fd});
    const int status = child < 0 ? child : process_wait(child, NULL);

    return status == NOT_FOUND_BY_ENV ? -ENOENT : status > 0 ? -EIO : status;
}

bool can_draw_charts(void)
{
    return run_gnuplot("--version", 0, 0) == 0;
}

int chart_render(const struct chart *chart, struct subject subject, bool is_pdf, int output_fd)
{
    const int fd = memfd_create("chart", MFD_CLOEXEC);
    const struct canvas canvas = {fd < 0 ? NULL : fdopen(fd, "w+"), is_pdf};
    int result;

    if (!canvas.script)
        return -errno;
    result = chart->draw(&canvas, subject);
    if (result) {
        rewind(canvas.script);
        /* Without the user's own start-up file, every report looks the same. */
        result = run_gnuplot("--default-settings", fd, output_fd);
        result = result ? result : 1;
    }
    fclose(canvas.script);
    return result;
}

void canvas_begin(const struct canvas *canvas, const char *title, size_t height, unsigned left,
                  unsigned right)
{
    const double full = (double)height + TOP_MARGIN + BOTTOM_MARGIN;

    fputs("set encoding utf8\n", canvas->script);
    if (canvas->is_pdf)
        fprintf(canvas->script, "set terminal pdfcairo noenhanced font 'sans,11' size %g,%g\n",
                WIDTH / PIXELS_PER_INCH, full / PIXELS_PER_INCH);
    else
        fprintf(canvas->script,
                "set terminal svg noenhanced font 'sans-serif,12' background 'white' size %g,%g "
                "dynamic\n",
                WIDTH, full);
    fprintf(canvas->script,
            "set lmargin at screen %g\nset rmargin at screen %g\nset tmargin at screen %g\nset "
            "bmargin at screen %g\n"
            "set border 3 lc '#555555'\nset tics nomirror out\nunset key\nset grid xtics lt 1 lc "
            "'#e4e4e4'\n",
            left / WIDTH, 1 - right / WIDTH, 1 - TOP_MARGIN / full, BOTTOM_MARGIN / full);
    canvas_label(canvas, shortened(title, 100).text, "screen 0.01, screen %g font ',14'",
                 1 - 15 / full);
}

void canvas_begin_rows(const struct canvas *canvas, const char *title, size_t rows, unsigned left,
                       unsigned right)
{
    canvas_begin(canvas, title, rows * ROW_HEIGHT, left, right);
    fprintf(canvas->script, "unset ytics\nset yrange [%g:-0.5]\n", (double)rows - 0.5);
}

void canvas_label(const struct canvas *canvas, const char *text, const char *format, ...)
{
    va_list args;

    fputs("set label ", canvas->script);
    put_text(canvas->script, TO_GNUPLOT, text);
    fputs(" front at ", canvas->script);
    va_start(args, format);
    vfprintf(canvas->script, format, args);
    va_end(args);
    fputc('\n', canvas->script);
}

void canvas_row_labels(const struct canvas *canvas, size_t row, const char *left, const char *right)
{
    canvas_label(canvas, shortened(left, 46).text, "graph -0.02, first %zu right", row);
    canvas_label(canvas, shortened(right, 50).text, "graph 1.02, first %zu left", row);
}

void canvas_line(const struct canvas *canvas, double x1, double y1, double x2, double y2,
                 const char *style)
{
    fprintf(canvas->script, "set arrow from %e,%e to %e,%e nohead front %s\n", x1, y1, x2, y2,
            style);
}

void canvas_box(const struct canvas *canvas, double x1, double y1, double x2, double y2,
                const char *ink)
{
    fprintf(
        canvas->script,
        "set object rectangle from %e,%e to %e,%e back fc rgb %s fs solid border lc '#555555'\n",
        x1, y1, x2, y2, ink);
}

struct series_style series_style(size_t number)
{
    static const struct series_style styles[] = {
        {"lw 2 lc 'black' dt 1", "pt 7 ps 0.7 lc 'black'"},
        {"lw 2 lc rgb " INK_MIDDLE " dt 2", "pt 5 ps 0.7 lc rgb " INK_MIDDLE},
        {"lw 2 lc '#2f7fc1' dt 3", "pt 9 ps 0.9 lc '#2f7fc1'"},
        {"lw 2 lc '#777777' dt 4", "pt 12 ps 1 lw 2 lc '#777777'"},
        {"lw 2 lc rgb " INK_DARK " dt 5", "pt 2 ps 0.9 lw 2 lc rgb " INK_DARK},
        {"lw 1 lc rgb " INK_MIDDLE " dt 1", "pt 6 ps 0.9 lw 2 lc rgb " INK_MIDDLE},
        {"lw 1 lc '#2f7fc1' dt 1", "pt 10 ps 1 lw 2 lc '#2f7fc1'"},
        {"lw 1 lc 'black' dt 2", "pt 1 ps 1 lw 2 lc 'black'"}};

    return styles[number % COUNT_OF(styles)];
}

void canvas_key(const struct canvas *canvas, size_t height, size_t number, const char *text)
{
    const struct series_style style = series_style(number);
    const double y = 1 - (TOP_MARGIN + KEY_STEP * ((double)number + 0.5)) /
                             ((double)height + TOP_MARGIN + BOTTOM_MARGIN);

    fprintf(canvas->script,
            "set arrow from graph 1.02, screen %g to graph 1.08, screen %g nohead %s\n", y, y,
            style.line);
    canvas_label(canvas, "", "graph 1.05, screen %g point %s", y, style.point);
    canvas_label(canvas, shortened(text, 24).text, "graph 1.09, screen %g", y);
}

void canvas_x_title(const struct canvas *canvas, const char *text)
{
    canvas_label(canvas, text, "graph 0.5, graph 0 center offset 0,-2.4");
}
