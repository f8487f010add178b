// What the files of the loader's auditor share.
#pragma once

#include <limits.h>
#include <link.h>

enum library { RUNTIME_12, RUNTIME_13, DRIVER, CUBLAS_12, CUBLAS_13, CUBLAS_LT_12, CUBLAS_LT_13, LIBRARIES };

// Where one of our libraries is.
const char *path_of(enum library library);

// If `object` holds a copy of NVIDIA's runtime, makes each of its functions jump to ours. If it is PyTorch, turns
// cuDNN off.
void redirect_functions(const struct link_map *object);

// A symbol table of an ELF file, which is mapped for reading.
struct symbols {
    const char *file;
    size_t file_bytes;
    const ElfW(Sym) *entries;
    size_t count;
    const char *names;
    size_t name_bytes;
};

// Finds the fullest table in the file that `object` was loaded from. Returns 0 if there is none.
int open_symbols(const struct link_map *object, struct symbols *symbols);
void close_symbols(const struct symbols *symbols);

// The name of the function that entry `index` defines, or "" if it defines none.
const char *function_name(const struct symbols *symbols, size_t index);
