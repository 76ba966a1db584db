/* Whatever is accepted must survive being written and read again. */
#include "crypto/keystore.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct keystore first, second;
    struct error error = {""};
    char *text, *again;

    if (keystore_from_json(&first, (const char *)data, size, &error) != 0) {
        require(error.text[0]);
        return 0;
    }
    require(first.slot_count >= 1 && first.slot_count <= KEYSTORE_MAX_SLOTS);
    text = keystore_to_json(&first);
    require(text && keystore_from_json(&second, text, strlen(text), &error) == 0);
    again = keystore_to_json(&second);
    require(again && strcmp(text, again) == 0);
    free(again);
    free(text);
    return 0;
}
