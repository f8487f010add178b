#define _GNU_SOURCE
#include "channel.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "nvtx.h"

// These structures have their twins in ../message.rs.
struct call {
    char name[64];
    uint32_t cuda_major, thread;
    uint64_t arguments[MAX_ARGUMENTS];
    uint64_t range_bytes;
};

struct registration {
    uint64_t kind;
    const void *fat_binary, *host_address, *name;
};

enum { CALL, REGISTRATIONS, UNREGISTRATION, EXIT };

struct message {
    uint64_t kind;
    union {
        struct call call;
        struct { const struct registration *first; size_t count; } registrations;
        uint8_t exit_status;
    };
};

enum { RETURN, READ, WRITE, PRINT, MAP, CALL_BACK };

// The same number in the runtime and in the driver.
enum { NOT_PERMITTED = 800 };

struct request {
    uint64_t kind, address, length;
};

struct file_part {
    char path[64];
    uint64_t offset;
};

static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static int channel = -1;

// Threads are numbered from 1, at their first call.
static __thread uint32_t thread;
static uint32_t threads;

// Whether this thread is running a host function for `trace`, in the middle of a call.
static __thread int is_called_back;

// What the program has registered. It is sent with the first call, because a program may fork before that.
static struct registration *registrations;
static size_t registered, sent;

// The NVTX ranges of the current call, which follow its message.
static char ranges[MAX_RANGE_LIST_BYTES];

static _Noreturn void stop(const char *cause) {
    if (cause) perror(cause);
    fflush(NULL);
    _exit(1);
}

// `trace` closes the channel when the capture is over, and says why itself.
static void send_all(const void *data, size_t length) {
    for (const char *at = data, *end = at + length; at < end;) {
        const ssize_t count = send(channel, at, end - at, MSG_NOSIGNAL);
        if (count < 0 && errno != EINTR) stop(errno == EFAULT ? "error: a CUDA call reads from a bad host pointer" : NULL);
        at += count > 0 ? count : 0;
    }
}

static void receive_all(void *data, size_t length) {
    for (char *at = data, *end = at + length; at < end;) {
        const ssize_t count = recv(channel, at, end - at, MSG_WAITALL);
        if (count == 0) stop(NULL);
        if (count < 0 && errno != EINTR) stop(errno == EFAULT ? "error: a CUDA call writes to a bad host pointer" : NULL);
        at += count > 0 ? count : 0;
    }
}

static void open_channel(void) {
    const char *folder = getenv("WARPLINE_CPU_FOLDER");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (folder) snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", folder);
    errno = ENOENT;
    channel = folder ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0) : -1;
    if (channel < 0 || connect(channel, (struct sockaddr *)&address, sizeof address))
        stop("error: cannot reach trace through $WARPLINE_CPU_FOLDER");
}

// A forked child gets a channel of its own. If it kept its parent's open, `trace` would not see the parent end.
static void leave_channel_to_parent(void) {
    if (channel >= 0) close(channel);
    channel = -1, sent = 0, lock = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
}

static void print(size_t length) {
    char text[4096];
    for (size_t piece; (piece = length < sizeof text ? length : sizeof text); length -= piece) {
        receive_all(text, piece);
        fwrite(text, 1, piece, stdout);
    }
    fflush(stdout);
}

static void map(void *address, size_t length) {
    struct file_part part;
    receive_all(&part, sizeof part);
    const int file = open(part.path, O_RDWR | O_CLOEXEC);
    if (mmap(address, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, file, part.offset) != address)
        stop("error: cannot map pinned and managed memory");
    close(file);
}

// A function that takes fewer than three arguments ignores the others.
static void call_back(uint64_t function) {
    uint64_t arguments[3];
    receive_all(arguments, sizeof arguments);
    is_called_back = 1;
    ((void (*)(uint64_t, uint64_t, uint64_t))function)(arguments[0], arguments[1], arguments[2]);
    is_called_back = 0;
    send_all("", 1);
}

static int exchange(const struct message *message) {
    send_all(message, sizeof *message);
    if (message->kind == CALL) send_all(ranges, message->call.range_bytes);
    for (struct request request;;) {
        receive_all(&request, sizeof request);
        void *address = (void *)request.address;
        switch (request.kind) {
            case RETURN: return request.address;
            case READ: send_all(address, request.length); break;
            case WRITE: receive_all(address, request.length); break;
            case PRINT: print(request.length); break;
            case MAP: map(address, request.length); break;
            case CALL_BACK: call_back(request.address); break;
        }
    }
}

// A script may hide the failure of a process from `trace`, so each tells its own status.
static void report_exit(int status, void *unused) {
    (void)unused;
    if (pthread_mutex_lock(&lock)) return;
    if (channel >= 0) exchange(&(struct message){EXIT, .exit_status = status});
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_process(void) {
    pthread_atfork(NULL, NULL, leave_channel_to_parent);
    on_exit(report_exit, NULL);
}

void warpline_register(enum kind kind, const void *fat_binary, const void *host_address, const char *name) {
    // This thread holds the lock already if a host function loads a library.
    const int was_held = pthread_mutex_lock(&lock);
    registrations = realloc(registrations, (registered + 1) * sizeof *registrations);
    if (!registrations) stop("error: cannot register a kernel");
    registrations[registered++] = (struct registration){kind, fat_binary, host_address, name};
    if (!was_held) pthread_mutex_unlock(&lock);
}

void warpline_unregister(const void *fat_binary) {
    // This thread holds the lock already if a signal's handler has called `exit` in the middle of a call.
    if (pthread_mutex_lock(&lock)) return;
    // A library that is unloaded takes with it the memory that its registrations point to.
    size_t kept = 0;
    for (size_t i = 0, were_sent = sent; i < registered; i++) {
        if (registrations[i].fat_binary != fat_binary) registrations[kept++] = registrations[i];
        else sent -= i < were_sent;
    }
    registered = kept;
    if (channel >= 0) exchange(&(struct message){UNREGISTRATION, .exit_status = 0});
    pthread_mutex_unlock(&lock);
}

// The loader makes PyTorch call this when it asks whether it may use cuDNN.
EXPORT int warpline_refuse_cudnn(void) {
    static int was_asked;
    if (!__atomic_exchange_n(&was_asked, 1, __ATOMIC_RELAXED)) warpline_register(CUDNN_REFUSAL, NULL, NULL, NULL);
    return 0;
}

int warpline_call(int cuda_major, const char *name, const uint64_t arguments[MAX_ARGUMENTS]) {
    if (is_called_back) return NOT_PERMITTED;
    if (pthread_mutex_lock(&lock)) errno = EDEADLK, stop("error: a signal's handler calls CUDA in the middle of a call");
    if (!thread) thread = ++threads;
    struct message message = {CALL, .call = {.cuda_major = cuda_major, .thread = thread}};
    strncpy(message.call.name, name, sizeof message.call.name - 1);
    memcpy(message.call.arguments, arguments, sizeof message.call.arguments);
    message.call.range_bytes = warpline_list_ranges(ranges);
    if (channel < 0) open_channel();
    if (sent < registered)
        exchange(&(struct message){REGISTRATIONS, .registrations = {registrations + sent, registered - sent}});
    sent = registered;
    const int result = exchange(&message);
    pthread_mutex_unlock(&lock);
    return result;
}
