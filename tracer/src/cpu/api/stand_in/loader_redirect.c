// Redirecting the static runtime. It reaches the driver through undocumented tables, so no stand-in driver can serve it.
// Instead, the start of each of its functions is overwritten, in memory, with a jump to the same function of ours.
// The same is done to two functions of PyTorch.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "loader.h"

#ifdef __x86_64__

// Only these are redirected, since a program may give a function of its own a name that starts with `cuda`.
static const char *const calls[] = {
#define FORWARD(name) #name,
#include "calls.inc"
};
enum { CALLS = sizeof calls / sizeof *calls };

// Each jump goes through a slot. Our runtime cannot be loaded while the loader is at work on another file, so a slot
// first leads to `bind_and_jump`, as in a procedure linkage table.
static struct slot { void *target; const char *name; enum library library; } slots[RUNTIME_13 + 1][CALLS];

// movabs $slot, %r11; jmp *(%r11). No argument is passed in %r11.
struct __attribute__((packed)) jump { unsigned char load[2]; struct slot *slot; unsigned char go[3]; };
// The runtime's functions start at multiples of this, so the padding after a short one has room for the jump.
enum { FUNCTION_ALIGNMENT = 16 };

__attribute__((used)) static void bind_slot(struct slot *slot) {
    void *library = dlmopen(LM_ID_BASE, path_of(slot->library), RTLD_NOW);
    void *target = library ? dlsym(library, slot->name) : NULL;
    if (!target) {
        dprintf(STDERR_FILENO, "error: cannot load the stand-in CUDA runtime: %s\n", dlerror());
        _exit(1);
    }
    __atomic_store_n(&slot->target, target, __ATOMIC_RELEASE);
}

// Keeps the registers that hold arguments. No function of the runtime takes a floating-point one.
__attribute__((visibility("hidden"))) void bind_and_jump(void);
__asm__(".pushsection .text\n"
        "bind_and_jump:\n"
        "    push %rdi; push %rsi; push %rdx; push %rcx; push %r8; push %r9; push %r11\n"
        "    mov %r11, %rdi; call bind_slot\n"
        "    pop %r11; pop %r9; pop %r8; pop %rcx; pop %rdx; pop %rsi; pop %rdi\n"
        "    jmp *(%r11)\n"
        ".popsection");

static int defines(const struct symbols *symbols, const char *name) {
    for (size_t i = 0; i < symbols->count; i++)
        if (!strcmp(function_name(symbols, i), name)) return 1;
    return 0;
}

// Which of our runtimes has the interface of the one in `symbols`, if there is one there. A library that only wraps some
// calls, as a profiler's does, is not a runtime. Only CUDA 11 and older can bind textures.
static enum library find_runtime(const struct symbols *symbols) {
    const int is_runtime = defines(symbols, "cudaGetExportTable") && defines(symbols, "__cudaRegisterFatBinary");
    if (!is_runtime || defines(symbols, "cudaBindTexture")) return LIBRARIES;
    return defines(symbols, "cudaGetDeviceProperties_v2") ? RUNTIME_12 : RUNTIME_13;
}

static struct slot *slot_of(enum library library, const char *name) {
    if (strncmp(name + strspn(name, "_"), "cuda", 4)) return NULL;
    for (size_t i = 0; i < CALLS; i++) {
        if (strcmp(name, calls[i])) continue;
        struct slot *slot = &slots[library][i];
        if (!slot->target) *slot = (struct slot){bind_and_jump, calls[i], library};
        return slot;
    }
    return NULL;
}

static void write_jump(uintptr_t address, struct slot *slot) {
    const struct jump jump = {{0x49, 0xbb}, slot, {0x41, 0xff, 0x23}};
    const uintptr_t page = address & -(uintptr_t)sysconf(_SC_PAGESIZE), length = address + sizeof jump - page;
    if (!mprotect((void *)page, length, PROT_READ | PROT_WRITE)) {
        memcpy((void *)address, &jump, sizeof jump);
        if (!mprotect((void *)page, length, PROT_READ | PROT_EXEC)) return;
    }
    dprintf(STDERR_FILENO, "error: cannot redirect the static CUDA runtime: %m. Compile with `nvcc -cudart shared`\n");
    _exit(1);
}

// No variable keeps PyTorch from cuDNN, which cannot run without a GPU. It asks these before each use:
// `at::Context::userEnabledCuDNN() const` and `at::Context::userEnabledCuDNNSDP() const`.
static struct slot *slot_in_pytorch(const char *name) {
    static struct slot refusal = {bind_and_jump, "warpline_refuse_cudnn", DRIVER};
    const int asks = !strcmp(name, "_ZNK2at7Context16userEnabledCuDNNEv") ||
                     !strcmp(name, "_ZNK2at7Context19userEnabledCuDNNSDPEv");
    return asks ? &refusal : NULL;
}

void redirect_functions(const struct link_map *object) {
    struct symbols symbols;
    if (!open_symbols(object, &symbols)) return;
    const int is_pytorch = strstr(object->l_name, "libtorch_cpu.so") != NULL;
    const enum library library = is_pytorch ? DRIVER : find_runtime(&symbols);
    for (size_t i = 0; library != LIBRARIES && i < symbols.count; i++) {
        const ElfW(Sym) *function = &symbols.entries[i];
        const char *name = function_name(&symbols, i);
        const int has_room = function->st_size >= sizeof(struct jump) || function->st_value % FUNCTION_ALIGNMENT == 0;
        struct slot *slot = !has_room ? NULL : is_pytorch ? slot_in_pytorch(name) : slot_of(library, name);
        if (slot) write_jump(object->l_addr + function->st_value, slot);
    }
    close_symbols(&symbols);
}

#else

// The runtime is left as it is, and the stand-in driver tells the user to link the shared one.
void redirect_functions(const struct link_map *object) { (void)object; }

#endif
