#include "fs/options/options.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *list = strndup((const char *)data, size);
    struct options options;
    struct error error = {""};

    require(list != NULL);
    if (options_parse(&options, list, size % 2, &error) == 0) {
        require(options.threads >= 1 && options.threads <= MAX_THREADS);
        require(format_is_encrypted(options.cipher));
        require(is_valid_control_name(options.store.control_name));
    } else {
        require(error.text[0]);
    }
    options_free(&options);
    free(list);
    return 0;
}
