/* A repository's settings file, as a sandbox may write it. */
#include "fuzz.h"

#include "git-settings.h"

/* The check parses the text again for each setting. */
static constexpr size_t MAX_SIZE = 1024;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    assert_each_setting_can_be_cut((const char *)data, MIN(size, MAX_SIZE));
    return 0;
}
