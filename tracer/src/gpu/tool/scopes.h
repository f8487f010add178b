// The states that a thread is in while it runs the tool's code.
#pragma once
#include <condition_variable>
#include <mutex>
#include <set>
#include <utility>

#include "nvbit.h"

namespace warpline {

// Set while a thread runs the tool's own code, whose calls to the driver are not the program's.
inline thread_local bool inside_tool = false;

// The lock on all of the tool's state. No thread holds it while it waits for the GPU, because a kernel may be waiting
// for what another thread is about to launch.
class Lock {
  public:
    void lock() { mutex.lock(); }
    void unlock() { mutex.unlock(); }

    template <class Wait>
    auto release_during(Wait wait) {
        unlock();
        const auto result = wait();
        lock();
        return result;
    }

    // A context is closed to other threads until a launch returns, and so until a recorded kernel ends. A call of
    // theirs could change the kernel's code, or wait for it with a lock of the driver that emptying the ring needs.
    void close(CUcontext context) { closed.insert(context); }
    void open(CUcontext context) { closed.erase(context), opened.notify_all(); }

    void await_open(CUcontext context) {
        opened.wait(mutex, [&] { return !closed.count(context); });
    }

  private:
    std::mutex mutex;
    std::condition_variable_any opened;
    std::set<CUcontext> closed;
};

// Never destroyed, since the driver still calls back while the program exits.
inline Lock& tool_lock() {
    static Lock* const lock = new Lock;
    return *lock;
}

// The extent of one callback. NVBit may make another within it.
class Callback {
  public:
    Callback() : is_nested(std::exchange(inside_tool, true)) {
        if (!is_nested) tool_lock().lock();
    }

    ~Callback() {
        if (!is_nested) tool_lock().unlock();
        inside_tool = is_nested;
    }

  private:
    const bool is_nested;
};

// In the default mode, an allocation or a wait would break a capture that is in progress in another stream.
class BesideCaptures {
  public:
    BesideCaptures() { cuThreadExchangeStreamCaptureMode(&mode); }
    ~BesideCaptures() { cuThreadExchangeStreamCaptureMode(&mode); }

  private:
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
};

// Makes the context of a launch current, if it is not that of the thread.
class InContext {
  public:
    InContext(CUcontext wanted, CUcontext current)
        : is_pushed(wanted != current && cuCtxPushCurrent_v2(wanted) == CUDA_SUCCESS) {}

    ~InContext() {
        CUcontext popped;
        if (is_pushed) cuCtxPopCurrent_v2(&popped);
    }

  private:
    const bool is_pushed;
};

}  // namespace warpline
