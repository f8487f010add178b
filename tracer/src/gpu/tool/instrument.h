// Describes functions to the recorder, and inserts a probe at each site that it chooses.
#pragma once
#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "launch.h"
#include "link.h"
#include "nvbit.h"

namespace warpline {

// One call of a function of probe.cu, as the recorder asks for it. `Probe::request` in functions.rs writes it.
struct Probe {
    // A register is its number, plus 256 times its file.
    enum File { NO_REGISTER, GENERAL, UNIFORM, PREDICATE, UNIFORM_PREDICATE };
    // Any other source is a memory operand, counted from 1.
    enum Source { MASKS_ALONE = 0, REGISTERS = 3 };

    static Probe receive() {
        Probe probe;
        for (uint64_t* field : {&probe.number, &probe.index, &probe.is_after, &probe.predicate, &probe.source,
                                &probe.low, &probe.high}) {
            *field = recorder().receive();
        }
        return probe;
    }

    void insert(Instr* at, uint64_t ring_address) const {
        const char* function = source == REGISTERS ? "record_registers" : "record_site";
        nvbit_insert_call(at, function, is_after ? IPOINT_AFTER : IPOINT_BEFORE);
        is_after ? add_register(at, predicate, 1) : nvbit_add_call_arg_guard_pred_val(at);
        nvbit_add_call_arg_const_val32(at, number);
        if (source == REGISTERS) {
            add_register(at, low, 0);
            add_register(at, high, 0);
        } else {
            nvbit_add_call_arg_const_val32(at, source != MASKS_ALONE);
            source == MASKS_ALONE ? nvbit_add_call_arg_const_val64(at, 0) : nvbit_add_call_arg_mref_addr64(at, source - 1);
        }
        nvbit_add_call_arg_const_val64(at, ring_address);
        nvbit_add_call_arg_launch_val64(at, 0);
    }

    static void add_register(Instr* at, uint64_t code, uint32_t otherwise) {
        switch (code / 256) {
            case GENERAL: return nvbit_add_call_arg_reg_val(at, code % 256);
            case UNIFORM: return nvbit_add_call_arg_ureg_val(at, code % 256);
            case PREDICATE: return nvbit_add_call_arg_pred_val_at(at, code % 256);
            case UNIFORM_PREDICATE: return nvbit_add_call_arg_upred_val_at(at, code % 256);
            default: return nvbit_add_call_arg_const_val32(at, otherwise);
        }
    }

    // One that comes after its instruction stands for the next one, whose guard is `predicate`.
    uint64_t number, index, is_after, predicate, source, low, high;
};

// A kernel with the functions that it may call.
struct Family {
    Family(CUcontext context, CUfunction kernel) : members{kernel} {
        for (CUfunction related : nvbit_get_related_functions(context, kernel)) {
            nvbit_is_func_kernel(context, related) ? void(has_strangers = true) : members.push_back(related);
        }
        for (CUfunction member : members) addresses.push_back(nvbit_get_func_addr(context, member));
    }

    bool meets(const std::set<uint64_t>& others) const {
        return std::any_of(addresses.begin(), addresses.end(), [&](uint64_t own) { return others.count(own); });
    }

    // The kernel comes first.
    std::vector<CUfunction> members;
    std::vector<uint64_t> addresses;
    // Whether NVBit also counts other kernels as related, as it may for all those of a module (its issue 158).
    bool has_strangers = false;
};

// The instrumented functions of one context.
class Instrumenter {
  public:
    // The recorder's numbers for a kernel and then for its callees. Empty for a kernel that cannot be traced.
    using Functions = std::vector<uint64_t>;

    explicit Instrumenter(CUcontext context) : context(context) {}

    // Inserts the probes that the family lacks, and makes its launches run them.
    Functions enable(const Family& family, uint64_t ring_address) {
        if (nvbit_get_instrs(context, family.members[0]).empty()) return {};
        Functions functions;
        for (CUfunction member : family.members) {
            if (!nvbit_get_instrs(context, member).empty()) functions.push_back(number_of(member, ring_address));
        }
        instrumented.insert(family.addresses.begin(), family.addresses.end());
        choose_code(family, true);
        return kernels[family.addresses[0]] = functions;
    }

    // Makes the family run its original code. Even a kernel that was never instrumented may call a function that was.
    void disable(const Family& family) const {
        if (family.meets(instrumented)) choose_code(family, false);
    }

    // What `enable` gave for this kernel, under whichever handle. It makes no call to the driver.
    Functions look_up(CUfunction kernel) { return kernels[nvbit_get_func_addr(context, kernel)]; }

  private:
    // Handles cannot tell functions apart: one may have two, and an unloaded module's are used again.
    using Identity = std::pair<const Instr*, uint64_t>;

    void choose_code(const Family& family, bool with_probes) const {
        if (!family.has_strangers) return nvbit_enable_instrumented(context, family.members[0], with_probes);
        for (CUfunction member : family.members) nvbit_enable_instrumented(context, member, with_probes, false);
    }

    uint64_t number_of(CUfunction function, uint64_t ring_address) {
        const auto& instructions = nvbit_get_instrs(context, function);
        const Identity identity{instructions.front(), nvbit_get_func_addr(context, function)};
        const auto [entry, is_new] = numbers.insert({identity, 0});
        if (is_new) {
            recorder().send_fields(Kind::Function, describe(function));
            entry->second = recorder().receive();
            for (uint64_t probes = recorder().receive(); probes > 0; probes--) {
                const Probe probe = Probe::receive();
                if (recorder().is_open()) probe.insert(instructions.at(probe.index), ring_address);
            }
        }
        return entry->second;
    }

    Fields describe(CUfunction function) const {
        const std::string cubin = recorder().scratch_file();
        const bool has_cubin = nvbit_dump_cubin(context, function, cubin.c_str());
        const CFG_t& graph = nvbit_get_CFG(context, function);
        std::set<const Instr*> block_heads;
        for (const auto* block : graph.bbs) {
            if (!block->instrs.empty()) block_heads.insert(block->instrs.front());
        }

        const auto& instructions = nvbit_get_instrs(context, function);
        Fields fields;
        fields.add(mangled_name(context, function), has_cubin ? cubin : std::string());
        fields.add(attribute(function, CU_FUNC_ATTRIBUTE_BINARY_VERSION));
        fields.add(attribute(function, CU_FUNC_ATTRIBUTE_NUM_REGS), instructions.size());
        for (Instr* instruction : instructions) {
            fields.add(instruction->getOffset(), std::string(instruction->getSass()), memory_operands(instruction));
            fields.add(graph.is_degenerate || block_heads.count(instruction));
            add_source_line(fields, function, instruction->getOffset());
        }
        return fields;
    }

    void add_source_line(Fields& fields, CUfunction function, uint32_t offset) const {
        char *file = nullptr, *folder = nullptr;
        uint32_t line = 0;
        if (!nvbit_get_line_info(context, function, offset, &file, &folder, &line)) file = folder = nullptr;
        fields.add(std::string(folder ? folder : ""), std::string(file ? file : ""), line);
    }

    static int memory_operands(Instr* instruction) {
        int count = 0;
        for (int operand = 0; operand < instruction->getNumOperands(); operand++) {
            count += instruction->getOperand(operand)->type == InstrType::OperandType::MREF;
        }
        return count;
    }

    const CUcontext context;
    std::map<Identity, uint64_t> numbers;
    std::map<uint64_t, Functions> kernels;  // by address
    std::set<uint64_t> instrumented;        // addresses
};

}  // namespace warpline
