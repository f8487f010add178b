// Which functions may still be running in launches that nobody waited for.
#pragma once
#include <map>
#include <set>

#include "call.h"
#include "instrument.h"

namespace warpline {

class Unrecorded {
  public:
    // After a launch of the family's kernel. An event marks its end, since the program may destroy the stream.
    void add(const Family& family, CUstream stream) {
        CUevent& end = ends[{family.addresses[0], stream_key(stream)}];
        if (!end && cuEventCreate(&end, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) return;
        if (cuEventRecord(end, stream) != CUDA_SUCCESS) return;
        for (uint64_t address : family.addresses) pending[address].insert(end);
    }

    bool may_run(const Family& family) {
        for (uint64_t address : family.addresses) {
            std::set<CUevent>& events = pending[address];
            while (!events.empty()) {
                if (cuEventQuery(*events.begin()) == CUDA_ERROR_NOT_READY) return true;
                events.erase(events.begin());
            }
        }
        return false;
    }

  private:
    // The end of each kernel's last launch in each stream.
    std::map<std::pair<uint64_t, uint64_t>, CUevent> ends;
    // Those that have not been seen to pass, by the address of each function that they concern.
    std::map<uint64_t, std::set<CUevent>> pending;
};

}  // namespace warpline
