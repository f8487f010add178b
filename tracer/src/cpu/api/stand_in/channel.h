// The channel from a traced process to `trace`. All stand-in libraries of the process share it, and ../connection.rs is
// its other end.
#pragma once

#include <stdarg.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

enum { MAX_ARGUMENTS = 23 };
#define ARGUMENTS(...) ((const uint64_t[MAX_ARGUMENTS]){__VA_ARGS__})

// The kinds of registration, as in ../message.rs.
enum kind { FAT_BINARY, SYMBOL, MANAGED_VARIABLE, CUDNN_REFUSAL };

// Sends a call, and serves what `trace` asks of this process until it gives the result. The driver gives 0 as its
// `cuda_major`.
EXPORT int warpline_call(int cuda_major, const char *name, const uint64_t arguments[MAX_ARGUMENTS]);

// Notes a fat binary, or a kernel or a variable in it. `trace` hears of it just before the next call.
EXPORT void warpline_register(enum kind kind, const void *fat_binary, const void *host_address, const char *name);

// Forgets a fat binary and all that was registered with it.
EXPORT void warpline_unregister(const void *fat_binary);

// Each stand-in library defines how its calls go to `warpline_call`.
int forward(const char *name, const uint64_t arguments[MAX_ARGUMENTS]);

// Exports a function that forwards its arguments as words, whatever their number: on x86-64 and AArch64, integers,
// pointers and dim3s take whole words in order, and reading more words than were passed is harmless. ../arguments.rs
// gives them back their types. The function is weak, so that a library can define a call that needs more.
#define FORWARD(symbol) \
    EXPORT __attribute__((weak)) int symbol(uint64_t first, ...) { \
        va_list rest; \
        va_start(rest, first); \
        const int result = forward_list(#symbol, first, rest); \
        va_end(rest); \
        return result; \
    }

__attribute__((noinline, unused)) static int forward_list(const char *name, uint64_t first, va_list rest) {
    uint64_t arguments[MAX_ARGUMENTS] = {first};
    for (int i = 1; i < MAX_ARGUMENTS; i++) arguments[i] = va_arg(rest, uint64_t);
    return forward(name, arguments);
}
