// The queue of events from one thread of the program to the writer.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

#include "core/marks.h"
#include "os/system.h"

namespace warptrace::marks {

// In the log, the bytes of its two texts follow it.
struct Event {
  enum class Type : uint8_t {
    kBeginRange,
    kEndRange,
    kBeginSpan,
    kEndSpan,
    kBeginRun,  // of a span; it ends as a range does
    kGraphNode,
    kNote,
    kTensorRole,
    kKernelLine,
    // The rest are logged only while the window is open.

    kMark,
    kCount,
    kStack,
    kCollectiveCalls,
    kTensorMemory
  };
  // In the id of a range that is not among its thread's `open_ranges`.
  static constexpr uint64_t kUnordered = uint64_t{1} << 63;

  Type type;
  Source source{};
  spool::Operation operation{};
  uint8_t device = 0;
  uint32_t window = 0;  // how often the window had opened or closed: odd while it is open
  uint32_t text_bytes[2] = {};
  int64_t time_ns = 0;
  uint64_t id = 0;  // of the range, span, launch, address or node; or a kernel's blocks
  union {
    const char* domain = nullptr;
    double value;
    int64_t bytes;
    uint64_t original;
    const std::string* python_stack;
  };
};

class ThreadLog {
 public:
  // The calling thread's, made on first use.
  static ThreadLog& mine() { return own_ ? *own_ : make_mine(); }
  static ThreadLog* mine_if_any() { return own_; }
  // For the writer alone, which also discards a log once its thread has exited.
  static std::vector<ThreadLog*> all();
  static void discard(ThreadLog* log);
  static void forget_all_after_fork();

  // False if the log or the memory is full. The end of a range or span always fits, since its beginning did.
  [[gnu::always_inline]] bool append(Event& event, std::string_view first, std::string_view second) {
    first = first.substr(0, kLongestName);
    if (second.size() > kLongestDetail) {  // a part of it would not parse
      second = {};
      note("scope_detail_too_long");
    }
    event.text_bytes[0] = first.size();
    event.text_bytes[1] = second.size();
    std::lock_guard lock(lock_);
    const size_t size = used_ + sizeof event + first.size() + second.size();
    if (size > kLogBytes && event.type != Event::Type::kEndRange && event.type != Event::Type::kEndSpan)
      return false;
    if (size + kAheadBytes > buffer_.size() && !grow(size + kAheadBytes)) return false;
    char* next = buffer_.data() + std::exchange(used_, size);
    std::memcpy(next, &event, sizeof event);
    next = std::copy(first.begin(), first.end(), next + sizeof event);
    next = std::copy(second.begin(), second.end(), next);
    // The writer's core read these lines last, and the next event would wait for each.
    for (size_t ahead = kLineBytes; ahead < kAheadBytes; ahead += kLineBytes) prefetch_to_write(next + ahead);
    return true;
  }
  // Swaps the log's buffer with `buffer`, and gives the events in that. Moves its losses to `overload`.
  std::string_view take(std::vector<char>& buffer, spool::Loss& overload);
  void count_lost(spool::Kind kind);

  struct OpenRange {
    Origin origin;
    uint64_t id;  // 0 if it was not logged
    int depth;
  };
  // For the thread itself.
  std::vector<OpenRange> open_ranges;
  uint64_t last_range_id = 0;
  size_t ranges_too_deep = 0;

  const uint32_t thread;
  std::atomic<bool> has_exited{false};

 private:
  static constexpr size_t kLogBytes = 16 << 20, kLongestName = 64 << 10;
  static constexpr size_t kLongestDetail = 2 << 20;  // the inputs of a call on some 40,000 tensors
  static constexpr size_t kLineBytes = 64, kAheadBytes = 5 * kLineBytes;

  ThreadLog();
  static ThreadLog& make_mine();
  bool grow(size_t size) noexcept;

  static void prefetch_to_write([[maybe_unused]] const char* line) {
#if defined(__GNUC__) && defined(__x86_64__)
    asm volatile("prefetchw %0" : : "m"(*line));  // the builtin asks only to read, unless built for one CPU
#elif defined(__GNUC__)
    __builtin_prefetch(line, 1);
#endif
  }

  static inline thread_local ThreadLog* own_ = nullptr;
  static const os::ThreadSlot at_exit_;

  // Half the cost of a mutex, and the writer holds it only for a swap.
  struct SpinLock {
    void lock() {
      while (is_held.exchange(true, std::memory_order_acquire)) os::sleep_ns(1'000);
    }
    void unlock() { is_held.store(false, std::memory_order_release); }
    std::atomic<bool> is_held{false};
  };

  SpinLock lock_;
  std::vector<char> buffer_;
  size_t used_ = 0;
  spool::Loss lost_{};
};

}  // namespace warptrace::marks
