// The NVTX ranges that are open in this process. libwarpline-nvtx.so keeps them and needs no connection to `trace`, so
// the library of either back end can ask it for the ranges of a launch.
#pragma once

#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)

// Each is one more than a trace holds, so that `trace` can tell when it must cut something.
enum { MAX_RANGES = 65, MAX_NAME_BYTES = 1025 };
enum { MAX_RANGE_LIST_BYTES = MAX_RANGES * (sizeof(uint64_t) + MAX_NAME_BYTES + 1) };

// Lists the ranges that a launch of the calling thread is in, outermost first, and returns the size of the list. Each
// is its instance, and then its name with a final zero. tracer/src/ranges.rs reads this.
size_t warpline_list_ranges(char list[MAX_RANGE_LIST_BYTES]);

#pragma GCC visibility pop

// Each thread has a stack for each domain. These two return the level of the range in its stack, counted from 0, or -1
// if there is none to pop. Here and below, `name` is freed when its range ends.
int push_range(const void *domain, char *name);
int pop_range(const void *domain);

// Such a range belongs to the whole process, and any thread may end it by its instance.
uint64_t start_range(char *name);
void end_range(uint64_t instance);

// Ends the process if an allocation has failed.
void *allocated(void *memory);
