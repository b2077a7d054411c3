/*
 * Embeds what filter-rules.c has compiled.
 *
 * ccache does not know that an object depends on embedded files, and would keep an old filter. The word
 * __TIME__ in this comment makes it compare the preprocessed source, which has their bytes.
 */
#include "seccomp/filters.h"

#define PROGRAM_OF(bytes) {sizeof(bytes) / sizeof(struct sock_filter), (struct sock_filter *)(bytes)}

alignas(struct sock_filter) static const unsigned char command_bytes[] = {
#embed "command.bpf"
};
const struct sock_fprog command_filter = PROGRAM_OF(command_bytes);

alignas(struct sock_filter) static const unsigned char worker_bytes[] = {
#embed "worker.bpf"
};
const struct sock_fprog worker_filter = PROGRAM_OF(worker_bytes);

alignas(struct sock_filter) static const unsigned char root_bytes[] = {
#embed "root.bpf"
};
const struct sock_fprog root_filter = PROGRAM_OF(root_bytes);

alignas(struct sock_filter) static const unsigned char file_server_bytes[] = {
#embed "file-server.bpf"
};
const struct sock_fprog file_server_filter = PROGRAM_OF(file_server_bytes);

alignas(struct sock_filter) static const unsigned char guard_bytes[] = {
#embed "guard.bpf"
};
const struct sock_fprog guard_filter = PROGRAM_OF(guard_bytes);

alignas(struct sock_filter) static const unsigned char parser_bytes[] = {
#embed "parser.bpf"
};
const struct sock_fprog parser_filter = PROGRAM_OF(parser_bytes);

alignas(struct sock_filter) static const unsigned char proxy_bytes[] = {
#embed "proxy.bpf"
};
const struct sock_fprog proxy_filter = PROGRAM_OF(proxy_bytes);

alignas(struct sock_filter) static const unsigned char resolver_bytes[] = {
#embed "resolver.bpf"
};
const struct sock_fprog resolver_filter = PROGRAM_OF(resolver_bytes);

alignas(GuardedCall) static const unsigned char guarded_calls_bytes[] = {
#embed "guarded-calls.bin"
};
const GuardedCall *const guarded_calls = (const GuardedCall *)guarded_calls_bytes;
