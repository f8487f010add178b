// The auditor that the dynamic loader runs in each process of the program (see `man rtld-audit`). It makes a process
// that asks for CUDA get our libraries, wherever its search paths lead. Other processes get no library and no symbol.
#define _GNU_SOURCE
#include "loader.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "channel.h"

// The names that a request for each library can start with. A longer name has a fuller version, such as `.12.2.140`.
static const struct { const char *request, *name; } libraries[LIBRARIES] = {
    [RUNTIME_12] = {"libcudart.so.12", "libcudart.so.12"},
    [RUNTIME_13] = {"libcudart.so.13", "libcudart.so.13"},
    [DRIVER] = {"libcuda.so", "libcuda.so.1"},
    [CUBLAS_12] = {"libcublas.so.12", "libcublas.so.12"},
    [CUBLAS_13] = {"libcublas.so.13", "libcublas.so.13"},
    [CUBLAS_LT_12] = {"libcublasLt.so.12", "libcublasLt.so.12"},
    [CUBLAS_LT_13] = {"libcublasLt.so.13", "libcublasLt.so.13"},
};

static char paths[LIBRARIES][PATH_MAX];

const char *path_of(enum library library) { return paths[library]; }

static const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

// Our libraries lie beside this one.
EXPORT unsigned la_version(unsigned version) {
    Dl_info self;
    if (!dladdr(paths, &self)) return 0;
    const int folder_length = file_name(self.dli_fname) - self.dli_fname;
    for (int i = 0; i < LIBRARIES; i++)
        snprintf(paths[i], PATH_MAX, "%.*s%s", folder_length, self.dli_fname, libraries[i].name);
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

// The loader is about to look for `request`, which may be a name or a path.
EXPORT char *la_objsearch(const char *request, uintptr_t *requester, unsigned stage) {
    (void)requester;
    const char *name = file_name(request);
    for (int i = 0; stage == LA_SER_ORIG && i < LIBRARIES; i++) {
        const size_t length = strlen(libraries[i].request);
        if (!strncmp(name, libraries[i].request, length) && (!name[length] || name[length] == '.')) return paths[i];
    }
    return (char *)request;
}

// The loader has mapped an executable or a library, none of whose code has run yet.
EXPORT unsigned la_objopen(struct link_map *object, Lmid_t space, uintptr_t *cookie) {
    (void)space, (void)cookie;
    for (int i = 0; i < LIBRARIES; i++)
        if (!strcmp(object->l_name, paths[i])) return 0;
    redirect_functions(object);
    return 0;
}
