// The socket to the recorder in the `trace` process. message.rs describes each message's fields.
#pragma once
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <string>

namespace warpline {

enum class Kind : uint32_t {
    Warning, Function, Launch, Uses, Records, End, Profiling, Copy, Memset, Allocate, Free,
    CreateStream, RecordEvent, WaitEvent, SynchronizeDevice, SynchronizeStream, SynchronizeEvent, Device,
    AllocateHost, SetPersistingL2, ResetPersistingL2, Graph, Nothing,
};

// The body of a message: numbers and handles as 64 bits each, and texts as a length and bytes.
class Fields {
  public:
    template <class... Values>
    Fields& add(const Values&... values) {
        (append(values), ...);
        return *this;
    }

    std::string bytes;

  private:
    template <class Value>
    void append(const Value& value) {
        const uint64_t number = (uint64_t)value;
        bytes.append((const char*)&number, sizeof number);
    }

    void append(const std::string& text) {
        append(text.size());
        bytes += text;
    }
};

// Once the recorder is lost, sending does nothing and every answer is 0: the program runs on, untraced.
class Link {
  public:
    void open() {
        const char* folder = getenv("WARPLINE_FOLDER");
        scratch = folder ? folder : "";
        sockaddr_un address{AF_UNIX, {}};
        (scratch + "/socket").copy(address.sun_path, sizeof address.sun_path - 1);
        socket_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        alive = true;
        if (!folder || connect(socket_fd, (const sockaddr*)&address, sizeof address) != 0) lose();
        records_kernels = receive();
    }

    // A forked child must not keep its parent's connection open.
    void forget() {
        alive = false;
        close(socket_fd);
    }

    bool is_open() const { return alive; }

    // False also when launches are only listed.
    bool is_recording() const { return alive && records_kernels; }

    // A file of this process's own, which the recorder can read.
    std::string scratch_file() const { return scratch + "/" + std::to_string(getpid()); }

    // The body is `fields`, followed by `size` further bytes.
    bool send_fields(Kind kind, const Fields& fields, const void* rest = nullptr, size_t size = 0) {
        const std::lock_guard<std::mutex> whole_message(sending);
        const uint32_t header[] = {(uint32_t)kind, (uint32_t)(fields.bytes.size() + size)};
        const std::string start = std::string((const char*)header, sizeof header) + fields.bytes;
        return write_all(start.data(), start.size()) && write_all(rest, size);
    }

    template <class... Values>
    void send(Kind kind, const Values&... values) {
        send_fields(kind, Fields().add(values...));
    }

    void warn(const std::string& text) { send(Kind::Warning, text); }

    // The next number of an answer. The tool's lock keeps the answers of different threads apart.
    uint64_t receive() {
        uint64_t number = 0;
        for (size_t done = 0; alive && done < sizeof number;) {
            done += progress(recv(socket_fd, (char*)&number + done, sizeof number - done, 0));
        }
        return alive ? number : 0;
    }

  private:
    bool write_all(const void* bytes, size_t size) {
        for (size_t done = 0; alive && done < size;) {
            done += progress(::send(socket_fd, (const char*)bytes + done, size - done, MSG_NOSIGNAL));
        }
        return alive;
    }

    size_t progress(ssize_t moved) {
        if (moved > 0) return moved;
        if (moved == 0 || errno != EINTR) lose();
        return 0;
    }

    void lose() {
        if (alive.exchange(false)) {
            fprintf(stderr, "warning: process %d has no recorder, and runs on untraced\n", (int)getpid());
        }
    }

    int socket_fd = -1;
    std::atomic<bool> alive{false};
    bool records_kernels = false;
    std::string scratch;
    std::mutex sending;
};

// Never destroyed, since the driver still calls back while the program exits.
inline Link& recorder() {
    static Link* const link = new Link;
    return *link;
}

}  // namespace warpline
