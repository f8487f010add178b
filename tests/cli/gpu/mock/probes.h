// The mock's NVBit: the functions that nvbit.h declares, and kernels that run the probes which the tool has inserted.
// It is a part of driver.cpp.
#pragma once
#include <string.h>

#include <algorithm>
#include <cassert>
#include <filesystem>
#include <mutex>
#include <thread>
#include <utility>

#include "gpu.h"

namespace {

bool behaves(const char* how) {
    return getenv("MOCK_DRIVER") && strcmp(getenv("MOCK_DRIVER"), how) == 0;
}

Function& function_of(CUfunction handle) {
    return *(Function*)((uintptr_t)handle & ~1ul);
}

void put(Ring& ring, uint32_t word) {
    while (ring.head >= ring.doorbells->drained + RING_WORDS) std::this_thread::yield();
    ring.words[ring.head % RING_WORDS] = word;
    __sync_synchronize();
    if (++ring.head % CHUNK_WORDS == 0) ring.doorbells->full[(ring.head - 1) / CHUNK_WORDS % CHUNKS] = 1;
}

uint64_t value_of(const Argument& argument, const Step& step, int lane) {
    if (argument.source == Argument::ADDRESS) return step.addresses[argument.value][lane];
    const auto known = step.registers.find(argument.register_name);
    return known == step.registers.end() ? argument.value : known->second[lane];
}

// The lanes for which the first argument is true. The mock knows a predicate only as the guard of `step`.
uint32_t guarded_lanes(const Argument& guard, const Step& step) {
    if (guard.source != Argument::REGISTER) return guard.source == Argument::GUARD ? step.executing : step.active;
    const std::string& text = step.function->instructions[step.index]->text;
    const bool is_inverted = text[1] == '!';
    assert(text.find(guard.register_name + " ") == 1 + is_inverted);
    return is_inverted ? step.active & ~step.executing : step.executing;
}

// Stands in for probe.cu, which ring.cu tests. It knows only the widest encoding.
void probe(const InsertedCall& call, const Step& step, uint64_t tag) {
    static std::mutex ring_lock;
    const std::vector<Argument>& arguments = call.arguments;
    const bool of_registers = call.function == "record_registers";
    assert(arguments.size() == 6 && arguments[5].source == Argument::AT_LAUNCH);
    assert(of_registers || call.function == "record_site");
    assert(of_registers || arguments[2].value == (arguments[3].source == Argument::ADDRESS));
    if (tag == UNTAGGED) return;
    const std::lock_guard<std::mutex> whole_record(ring_lock);
    Ring& ring = *(Ring*)arguments[4].value;
    const uint32_t executing = guarded_lanes(arguments[0], step);
    const bool has_addresses = (of_registers || arguments[2].value) && executing;
    put(ring, arguments[1].value << 2 | (has_addresses ? BASE_DELTA64 : NO_ADDRESS));
    for (uint32_t word : {step.block, (uint32_t)tag << 5 | step.warp, step.active, executing}) put(ring, word);
    uint64_t previous = 0;
    for (uint32_t lanes = has_addresses ? executing : 0; lanes; lanes &= lanes - 1) {
        const auto value = [&](int position) { return value_of(arguments[position], step, __builtin_ctz(lanes)); };
        const uint64_t address = of_registers ? value(3) << 32 | value(2) : value(3), delta = address - previous;
        put(ring, delta);
        put(ring, delta >> 32);
        previous = address;
    }
}

// One launch, from the moment at which the driver takes it.
class Run {
  public:
    Run(Function& kernel, func_config_t config)
        : kernel(kernel), config(config), has_room(kernel.enabled), tag(std::exchange(kernel.at_launch, {})) {
        count(1);
    }

    // Where the kernel's first probe writes, if it is recorded.
    uint64_t ring() const { return tag.value_or(UNTAGGED) ? kernel.instructions[0]->calls.at(0).arguments[4].value : 0; }

    CUresult execute() const {
        CUresult fault = CUDA_SUCCESS;
        const CUresult status = kernel.body(config, [&](const Step& step) {
            const Function& function = *step.function;
            if (!function.enabled) return;
            const Instr& instruction = *function.instructions.at(step.index);
            // NVBit's issue 142.
            if (function.architecture / 10 == 8 && instruction.text.find("CALL.REL.NOINC") != std::string::npos &&
                !instruction.calls.empty()) {
                fault = CUDA_ERROR_ILLEGAL_ADDRESS;
            }
            if (step.index > 0) run_probes(*function.instructions[step.index - 1], IPOINT_AFTER, step);
            run_probes(instruction, IPOINT_BEFORE, step);
        });
        count(-1);
        return status ? status : fault;
    }

  private:
    void count(int change) const {
        kernel.runs += change;
        for (CUfunction related : kernel.related) function_of(related).runs += function_of(related).is_kernel ? 0 : change;
    }

    void run_probes(const Instr& at, ipoint_t point, const Step& step) const {
        for (const InsertedCall& call : at.calls) {
            // Only a kernel that was enabled has the registers and the stack for a probe.
            assert(has_room && tag);
            if (call.point == point) probe(call, step, *tag);
        }
    }

    Function& kernel;
    func_config_t config;
    bool has_room;
    std::optional<uint64_t> tag;
};

void add_argument(const Instr* at, const Argument& argument) {
    at->calls.back().arguments.push_back(argument);
}

void add_register(const Instr* at, const char* file, int number) {
    add_argument(at, {Argument::REGISTER, 0, file + std::to_string(number)});
}

}  // namespace

extern "C" {

std::vector<CUfunction> nvbit_get_related_functions(CUcontext, CUfunction f) { return function_of(f).related; }
const std::vector<Instr*>& nvbit_get_instrs(CUcontext, CUfunction f) { return function_of(f).instructions; }
// It names no blocks, so that the tests rest on the recorder's own choice of sites.
const CFG_t& nvbit_get_CFG(CUcontext, CUfunction) { return *new CFG_t{}; }
const char* nvbit_get_func_name(CUcontext, CUfunction f, bool) { return function_of(f).name.c_str(); }
bool nvbit_get_line_info(CUcontext, CUfunction, uint32_t offset, char** file, char** folder, uint32_t* line) {
    *file = (char*)"mock.cu", *folder = (char*)"/src", *line = 1 + offset / 16;
    return true;
}
bool nvbit_dump_cubin(CUcontext, CUfunction f, const char* path) {
    using namespace std::filesystem;
    std::error_code missing;
    return copy_file(function_of(f).cubin, path, copy_options::overwrite_existing, missing);
}
uint64_t nvbit_get_func_addr(CUcontext, CUfunction f) { return (uint64_t)&function_of(f); }
// As on the CPU back end, whose generic addresses a script has.
uint64_t nvbit_get_shmem_base_addr(CUcontext) { return 0x300000000000; }
uint64_t nvbit_get_local_mem_base_addr(CUcontext) { return 0x300100000000; }
void nvbit_get_func_config(CUcontext, CUfunction f, func_config_t* config) { *config = function_of(f).config; }
bool nvbit_is_func_kernel(CUcontext, CUfunction f) { return function_of(f).is_kernel; }
void nvbit_insert_call(const Instr* at, const char* function, ipoint_t point) { at->calls.push_back({function, point}); }
void nvbit_add_call_arg_guard_pred_val(const Instr* at) { add_argument(at, {Argument::GUARD}); }
void nvbit_add_call_arg_pred_val_at(const Instr* at, int number) { add_register(at, "P", number); }
void nvbit_add_call_arg_upred_val_at(const Instr* at, int number) { add_register(at, "UP", number); }
void nvbit_add_call_arg_reg_val(const Instr* at, int number) { add_register(at, "R", number); }
void nvbit_add_call_arg_ureg_val(const Instr* at, int number) { add_register(at, "UR", number); }
void nvbit_add_call_arg_const_val32(const Instr* at, uint32_t value) { add_argument(at, {Argument::CONSTANT, value}); }
void nvbit_add_call_arg_const_val64(const Instr* at, uint64_t value) { add_argument(at, {Argument::CONSTANT, value}); }
void nvbit_add_call_arg_launch_val64(const Instr* at, int) { add_argument(at, {Argument::AT_LAUNCH}); }
void nvbit_add_call_arg_mref_addr64(const Instr* at, int operand) {
    add_argument(at, {Argument::ADDRESS, (uint64_t)operand});
}
void nvbit_enable_instrumented(CUcontext context, CUfunction f, bool on, bool apply_to_related) {
    Function& function = function_of(f);
    // The code is changed in place.
    assert(function.enabled == on || function.runs == 0);
    function.enabled = on;
    for (CUfunction related : apply_to_related ? function.related : std::vector<CUfunction>()) {
        nvbit_enable_instrumented(context, related, on, false);
    }
}
void nvbit_set_at_launch(CUcontext, CUfunction f, uint64_t value, CUstream, uint64_t) {
    function_of(f).at_launch = behaves("untagged") ? UNTAGGED : value;
}
void nvbit_set_tool_pthread(pthread_t) {}
void nvbit_unset_tool_pthread(pthread_t) {}
}
