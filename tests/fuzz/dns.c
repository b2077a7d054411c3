/* What a command sends to the sandbox's DNS server. */
#include "fuzz.h"

#include "guest-agent/dns-packet.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Question question = {0};
    size = MIN(size, NS_PACKETSZ);
    memcpy(question.packet, data, size);
    if (!question_read(&question, size))
        return 0;
    g_assert_cmpuint(strlen(question.name), <, size);
    g_assert_cmpuint(question_answer(&question, ns_r_noerror, 1), <=, size + ANSWER_SIZE);
    return 0;
}
