// Keeps the open ranges, and decides which of them a launch is in.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "nvtx.h"

enum { WHOLE_PROCESS = 0 };

struct range {
    uint64_t instance;
    // The id of the thread that pushed it, or WHOLE_PROCESS.
    pid_t owner;
    int level;
    const void *domain;
    char *name;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
// In the order in which they were opened.
static struct range *ranges;
static size_t count, capacity;
static uint64_t last_instance;

// Set in each thread that has pushed a range, so that its ranges end with it.
static pthread_key_t has_pushed;
static pid_t forking_thread;

static pid_t this_thread(void) { return syscall(SYS_gettid); }

void *allocated(void *memory) {
    if (!memory) perror("error: cannot keep an NVTX range"), _exit(1);
    return memory;
}

static uint64_t add(struct range range) {
    if (count == capacity) ranges = allocated(realloc(ranges, (capacity = 2 * capacity + 16) * sizeof *ranges));
    range.instance = ++last_instance;
    ranges[count++] = range;
    return range.instance;
}

static void remove_range(struct range *range) {
    free(range->name);
    memmove(range, range + 1, (&ranges[--count] - range) * sizeof *range);
}

static struct range *innermost(pid_t owner, const void *domain) {
    for (size_t i = count; i--;)
        if (ranges[i].owner == owner && ranges[i].domain == domain) return &ranges[i];
    return NULL;
}

int push_range(const void *domain, char *name) {
    const pid_t thread = this_thread();
    pthread_setspecific(has_pushed, &has_pushed);
    pthread_mutex_lock(&lock);
    const struct range *outer = innermost(thread, domain);
    const int level = outer ? outer->level + 1 : 0;
    add((struct range){.owner = thread, .level = level, .domain = domain, .name = name});
    pthread_mutex_unlock(&lock);
    return level;
}

int pop_range(const void *domain) {
    pthread_mutex_lock(&lock);
    struct range *range = innermost(this_thread(), domain);
    const int level = range ? range->level : -1;
    if (range) remove_range(range);
    pthread_mutex_unlock(&lock);
    return level;
}

uint64_t start_range(char *name) {
    pthread_mutex_lock(&lock);
    const uint64_t instance = add((struct range){.owner = WHOLE_PROCESS, .name = name});
    pthread_mutex_unlock(&lock);
    return instance;
}

void end_range(uint64_t instance) {
    pthread_mutex_lock(&lock);
    for (size_t i = count; i-- && ranges[i].instance >= instance;)
        if (ranges[i].instance == instance && ranges[i].owner == WHOLE_PROCESS) remove_range(&ranges[i]);
    pthread_mutex_unlock(&lock);
}

// Another thread is taken to work for the main one, as PyTorch's thread for the backward pass does. So it is also in
// those ranges of the main thread that are older than all of its own.
size_t warpline_list_ranges(char list[MAX_RANGE_LIST_BYTES]) {
    char *end = list;
    pthread_mutex_lock(&lock);
    const pid_t thread = count ? this_thread() : 0, main_thread = count ? getpid() : 0;
    int has_own = 0;
    for (size_t i = 0, listed = 0; i < count && listed < MAX_RANGES; i++) {
        const struct range *range = &ranges[i];
        has_own |= range->owner == thread;
        if (range->owner == thread || range->owner == WHOLE_PROCESS || (range->owner == main_thread && !has_own)) {
            end = mempcpy(end, &range->instance, sizeof range->instance);
            end = mempcpy(end, range->name, strnlen(range->name, MAX_NAME_BYTES));
            *end++ = 0, listed++;
        }
    }
    pthread_mutex_unlock(&lock);
    return end - list;
}

static void end_thread(void *unused) {
    (void)unused;
    const pid_t thread = this_thread();
    pthread_mutex_lock(&lock);
    for (size_t i = count; i--;)
        if (ranges[i].owner == thread) remove_range(&ranges[i]);
    pthread_mutex_unlock(&lock);
}

static void before_fork(void) { pthread_mutex_lock(&lock), forking_thread = this_thread(); }

static void continue_in_parent(void) { pthread_mutex_unlock(&lock); }

// The thread that forked is the child's only one.
static void continue_in_child(void) {
    for (size_t i = count; i--;) {
        if (ranges[i].owner == forking_thread) ranges[i].owner = getpid();
        else if (ranges[i].owner != WHOLE_PROCESS) remove_range(&ranges[i]);
    }
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_threads(void) {
    pthread_key_create(&has_pushed, end_thread);
    pthread_atfork(before_fork, continue_in_parent, continue_in_child);
}
