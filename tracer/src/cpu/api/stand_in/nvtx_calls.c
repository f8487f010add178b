// NVTX's calls. Every executable and library that uses NVTX has its own table of them. At its first call it opens the
// library that NVTX_INJECTION64_PATH names, which fills in the table. A call that is left out does nothing.
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "nvtx.h"

// nvtxEventAttributes_t
struct attributes {
    uint16_t version, size;
    uint32_t category, color_type, color, payload_type, reserved;
    uint64_t payload;
    enum { NO_MESSAGE, NARROW, WIDE, REGISTERED } message_type;
    const void *message;
};

static char *copy_narrow(const char *text) { return allocated(strndup(text ? text : "", MAX_NAME_BYTES)); }

// Gives UTF-8, whatever the program's locale is.
static char *copy_wide(const wchar_t *text) {
    char bytes[MAX_NAME_BYTES + 4], *end = bytes;
    for (; text && *text && end < bytes + MAX_NAME_BYTES; text++) {
        const uint32_t code = (uint32_t)*text <= 0x10ffff ? (uint32_t)*text : 0xfffd;
        int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
        *end++ = (following ? 0xff80 >> following : 0) | code >> 6 * following;
        while (following--) *end++ = 0x80 | (code >> 6 * following & 0x3f);
    }
    *end = 0;
    return copy_narrow(bytes);
}

// The handle of a registered string is our copy of it.
static char *copy_message(const struct attributes *event) {
    const int type = event && event->size >= sizeof *event ? event->message_type : NO_MESSAGE;
    if (type == WIDE) return copy_wide(event->message);
    return copy_narrow(type == NARROW || type == REGISTERED ? event->message : NULL);
}

static char *register_narrow(const void *domain, const char *text) { return (void)domain, copy_narrow(text); }
static char *register_wide(const void *domain, const wchar_t *text) { return (void)domain, copy_wide(text); }

// Domains of the same name are the same domain. The default one is null.
static const void *domain_named(char *name) {
    static struct domain { char *name; struct domain *next; } *domains;
    struct domain *new = allocated(malloc(sizeof *new));
    *new = (struct domain){name, __atomic_load_n(&domains, __ATOMIC_ACQUIRE)};
    do {
        for (const struct domain *known = new->next; known; known = known->next)
            if (!strcmp(known->name, name)) return free(name), free(new), known;
    } while (!__atomic_compare_exchange_n(&domains, &new->next, new, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE));
    return new;
}

static const void *domain_narrow(const char *name) { return domain_named(copy_narrow(name)); }
static const void *domain_wide(const wchar_t *name) { return domain_named(copy_wide(name)); }

static int push_narrow(const char *name) { return push_range(NULL, copy_narrow(name)); }
static int push_wide(const wchar_t *name) { return push_range(NULL, copy_wide(name)); }
static int push_in(const void *domain, const struct attributes *event) { return push_range(domain, copy_message(event)); }
static int push(const struct attributes *event) { return push_in(NULL, event); }
static int pop(void) { return pop_range(NULL); }

static uint64_t start_narrow(const char *name) { return start_range(copy_narrow(name)); }
static uint64_t start_wide(const wchar_t *name) { return start_range(copy_wide(name)); }
static uint64_t start(const struct attributes *event) { return start_range(copy_message(event)); }
static uint64_t start_in(const void *domain, const struct attributes *event) { return (void)domain, start(event); }
static void end_in(const void *domain, uint64_t instance) { (void)domain, end_range(instance); }

// The numbers are those of NvtxCallbackModule, NvtxCallbackIdCore and NvtxCallbackIdCore2.
enum { CORE = 1, DOMAINS = 5 };
static const struct { int module; unsigned place; void *function; } calls[] = {
    {CORE, 4, start},              {CORE, 5, start_narrow},      {CORE, 6, start_wide},        {CORE, 7, end_range},
    {CORE, 8, push},               {CORE, 9, push_narrow},       {CORE, 10, push_wide},        {CORE, 11, pop},
    {DOMAINS, 2, start_in},        {DOMAINS, 3, end_in},         {DOMAINS, 4, push_in},        {DOMAINS, 5, pop_range},
    {DOMAINS, 10, register_narrow}, {DOMAINS, 11, register_wide}, {DOMAINS, 12, domain_narrow}, {DOMAINS, 13, domain_wide},
};

// NvtxExportTableCallbacks, and its number among the export tables.
struct callbacks {
    size_t size;
    int (*table_of)(int module, void ****table, unsigned *places);
};
enum { CALLBACKS = 1 };

__attribute__((visibility("default"))) int InitializeInjectionNvtx2(const void *(*export_table)(uint32_t)) {
    const struct callbacks *callbacks = export_table(CALLBACKS);
    if (!callbacks) return 0;
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        void ***table;
        unsigned places;
        if (callbacks->table_of(calls[i].module, &table, &places) && calls[i].place < places && table[calls[i].place])
            *table[calls[i].place] = calls[i].function;
    }
    return 1;
}
