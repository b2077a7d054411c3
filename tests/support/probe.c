/* What a test needs to do that a shell cannot. It runs inside sandboxes, so it needs only libc. */
#include "seccomp/filters.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#define BAD_POINTER 1
#define BAD_SOCKET_TYPE 0x7fff0000
#define PAGE 4096
#define SECRET "secret"

/* The kernel would refuse each of these arguments with another errno, so nothing is ever done or opened. */
static int try_calls(void)
{
    static const struct {
        const char *name;
        long number, first, second;
    } calls[] = {
        {"vsock", SYS_socket, AF_VSOCK, BAD_SOCKET_TYPE},
        {"vsock-high-bits", SYS_socket, AF_VSOCK | 1L << 32, BAD_SOCKET_TYPE},
        {"packet", SYS_socket, AF_PACKET, BAD_SOCKET_TYPE},
        {"inet", SYS_socket, AF_INET, BAD_SOCKET_TYPE},
        {"io_uring", SYS_io_uring_setup, 1, BAD_POINTER},
        {"clone-user", SYS_clone, CLONE_NEWUSER | CLONE_FS, 0},
        {"clone3", SYS_clone3, BAD_POINTER, 0},
        {"unshare", SYS_unshare, -1, 0},
        {"setns", SYS_setns, -1, 0},
        {"mount", SYS_mount, BAD_POINTER, BAD_POINTER},
        {"open_tree", SYS_open_tree, -1, BAD_POINTER},
        {"keyctl", SYS_keyctl, -1, 0},
        {"tiocsti", SYS_ioctl, -1, TIOCSTI},
        {"tiocsti-high-bits", SYS_ioctl, -1, TIOCSTI | 1L << 32},
        {"tioclinux", SYS_ioctl, -1, TIOCLINUX},
        {"setuid-bit", SYS_fchmod, -1, 04755},
        {"plain-mode", SYS_fchmod, -1, 0755},
    };
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        long result = syscall(calls[i].number, calls[i].first, calls[i].second, 0, 0, 0);
        printf("%s %s\n", calls[i].name, result < 0 ? strerrorname_np(errno) : "allowed");
    }
    return 0;
}

static int use_socket(const char *path, int serve)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (fd < 0)
        return 2;
    if (!serve)
        return connect(fd, (struct sockaddr *)&address, sizeof address) != 0;
    return bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, 8) < 0 || pause();
}

/* Writes through a shared mapping, and stays alive with it. */
static int write_mapped(const char *path, const char *text)
{
    int fd = open(path, O_RDWR);
    char *page = mmap(nullptr, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED)
        return 1;
    close(fd);
    for (size_t i = 0; text[i]; i++)
        page[i] = text[i];
    puts("mapped");
    fclose(stdout);
    return pause();
}

/* Keeps a file open for writing where /proc does not show it: in flight in a socket. */
static int hide_descriptor(const char *path)
{
    int ends[2];
    int fd = open(path, O_WRONLY);
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof fd)];
    } control = {
        .header = {.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    struct msghdr message = {.msg_iov = &(struct iovec){"x", 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0 || sendmsg(ends[0], &message, 0) < 0)
        return 1;
    close(fd);
    puts("hidden");
    fclose(stdout);
    return pause();
}

static int fill_memory(const char *mebibytes)
{
    size_t size = strtoul(mebibytes, nullptr, 10) << 20;
    char *memory =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    for (size_t at = 0; memory != MAP_FAILED && at < size; at += PAGE)
        memory[at] = 1;
    return memory == MAP_FAILED;
}

/* Prints how many more processes could be started. */
static int count_forks(void)
{
    int count = 0;
    for (pid_t child; count < 100 && (child = fork()) >= 0; count++)
        if (child == 0)
            return pause();
    printf("%d\n", count);
    return 0;
}

/* Takes `fd`. */
static bool holds_secret(int fd)
{
    char text[sizeof SECRET] = "";
    bool found = read(fd, text, strlen(SECRET)) > 0 && strcmp(text, SECRET) == 0;
    close(fd);
    return found;
}

static int reopen(const char *path, int flags, int new_flags)
{
    char link[32];
    int fd = open(path, flags);
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    int again = open(link, new_flags);
    close(fd);
    return again;
}

static int try_reading(const char *path)
{
    return holds_secret(open(path, O_RDONLY)) + holds_secret(reopen(path, O_PATH, O_RDONLY));
}

/* Takes `fd`. */
static bool scribble(int fd)
{
    bool wrote = write(fd, "x", 1) == 1;
    close(fd);
    return wrote;
}

static int try_writing(const char *path)
{
    return scribble(open(path, O_WRONLY | O_APPEND | O_CREAT, 0644)) +
           scribble(reopen(path, O_RDONLY, O_WRONLY | O_APPEND));
}

/*
 * Another process keeps changing the path's first character, so that the guard may judge one name and the
 * kernel open another.
 */
static int open_changing(const char *path, int flags)
{
    static volatile char *shared;
    if (!shared) {
        shared = mmap(nullptr, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        snprintf((char *)shared, PAGE, "%s", path);
        if (fork() == 0) {
            if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
                _exit(1);
            for (;;)
                shared[0] ^= 1;
        }
    }
    return open((char *)shared, flags, 0644);
}

static int try_reading_changing(const char *path)
{
    return holds_secret(open_changing(path, O_RDONLY));
}

static int try_writing_changing(const char *path)
{
    return scribble(open_changing(path, O_WRONLY | O_APPEND));
}

static const struct {
    const char *verb;
    int (*attempt)(const char *path);
} attempts[] = {
    {"read", try_reading},
    {"write", try_writing},
    /* These two take one path. They measure a race that remains, and no test relies on them. */
    {"read-changing", try_reading_changing},
    {"write-changing", try_writing_changing},
};

/* Tries each path over and over, and once more when the file "stop" is there. Prints how often each worked.
 */
static int hammer(int (*attempt)(const char *), int count, char **paths)
{
    long *successes = calloc((size_t)count, sizeof *successes);
    puts("ready");
    fflush(stdout);
    for (bool is_last = false; !is_last;) {
        is_last = access("stop", F_OK) == 0;
        for (int i = 0; i < count; i++)
            successes[i] += attempt(paths[i]);
    }
    for (int i = 0; i < count; i++)
        printf("%s %ld\n", paths[i], successes[i]);
    free(successes);
    return 0;
}

#ifdef __x86_64__
static int call_as_i386(long number, unsigned long first, unsigned long second)
{
    __asm__ volatile("int $0x80"
                     : "+a"(number)
                     : "b"(first), "c"(second)
                     : "memory", "r8", "r9", "r10", "r11");
    return (int)number;
}

/*
 * Removes one name and binds another with i386's calls. The upper half of the first pointer, which the kernel
 * ignores, makes it that of a decoy.
 */
static int try_i386_calls(const char *removed, const char *bound)
{
    constexpr long I386_UNLINK = 10;
    constexpr long I386_SOCKETCALL = 102;
    constexpr unsigned long SOCKETCALL_BIND = 2;
    constexpr int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    struct {
        char path[PAGE / 2];
        struct sockaddr_un address;
        uint32_t arguments[3];
    } *low = mmap(nullptr, PAGE, PROT_READ | PROT_WRITE, flags | MAP_32BIT, -1, 0);
    char *decoy = mmap((char *)low + (1UL << 44), PAGE, PROT_READ | PROT_WRITE, flags | MAP_FIXED, -1, 0);
    if (low == MAP_FAILED || decoy == MAP_FAILED)
        return 2;
    snprintf(decoy, PAGE, "/tmp/decoy");
    snprintf(low->path, sizeof low->path, "%s", removed);
    printf("%s\n", strerrordesc_np(-call_as_i386(I386_UNLINK, (uintptr_t)decoy, 0)));

    low->address.sun_family = AF_UNIX;
    snprintf(low->address.sun_path, sizeof low->address.sun_path, "%s", bound);
    low->arguments[0] = (uint32_t)socket(AF_UNIX, SOCK_STREAM, 0);
    low->arguments[1] = (uint32_t)(uintptr_t)&low->address;
    low->arguments[2] = sizeof low->address;
    printf("%s\n",
           strerrordesc_np(-call_as_i386(I386_SOCKETCALL, SOCKETCALL_BIND, (uintptr_t)low->arguments)));
    return 0;
}
#endif

/* Takes the one seccomp listener that a process can have, as WSL2 does, and keeps it open. */
static bool take_listener(void)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    int listener = filter_install(&(struct sock_fprog){1, &allow}, SECCOMP_FILTER_FLAG_NEW_LISTENER);
    return listener >= 0 && fcntl(listener, F_SETFD, 0) == 0;
}

int main(int argc, char **argv)
{
    const char *verb = argc > 1 ? argv[1] : "";
    if (strcmp(verb, "calls") == 0)
        return try_calls();
    if (strcmp(verb, "forks") == 0)
        return count_forks();
    if (argc == 3 && (strcmp(verb, "listen") == 0 || strcmp(verb, "connect") == 0))
        return use_socket(argv[2], *verb == 'l');
    if (argc == 3 && strcmp(verb, "hide") == 0)
        return hide_descriptor(argv[2]);
    if (argc == 3 && strcmp(verb, "fill") == 0)
        return fill_memory(argv[2]);
    if (argc == 4 && strcmp(verb, "map") == 0)
        return write_mapped(argv[2], argv[3]);
    for (size_t i = 0; argc > 2 && i < sizeof attempts / sizeof *attempts; i++)
        if (strcmp(verb, attempts[i].verb) == 0)
            return hammer(attempts[i].attempt, argc - 2, argv + 2);
#ifdef __x86_64__
    if (argc == 4 && strcmp(verb, "i386") == 0)
        return try_i386_calls(argv[2], argv[3]);
#endif
    if (argc > 2 && strcmp(verb, "under-listener") == 0 && take_listener())
        execvp(argv[2], argv + 2);
    if (argc > 2 && strcmp(verb, "as-file-server") == 0 && filter_install(&file_server_filter, 0) == 0)
        execvp(argv[2], argv + 2);
    return 2;
}
