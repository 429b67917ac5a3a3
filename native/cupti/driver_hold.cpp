#include "cupti/driver_hold.h"

#include <atomic>

#include "cupti/broker.h"
#include "cupti/driver.h"
#include "cupti/functions.h"
#include "cupti/library.h"
#include "os/library_locks.h"
#include "os/system.h"

namespace warptrace::cupti {
namespace {

constexpr int64_t kNapWhileHeld = os::kMillisecond / 5, kTimeToReturn = os::kSecond,
                  kLongestClosed = 30 * os::kSecond;

// The watch's number in the upper half, so that a lock which was taken in an earlier one is not subtracted.
std::atomic<uint64_t> threads_inside{0};
std::atomic<int64_t> closed_until_ns{0};
std::atomic<uint32_t> holding_process{0}, holding_thread{0};
std::atomic<const void*> driver{nullptr};

struct Thread {
  uint32_t watch = 0;
  int locks = 0;
  bool is_programs = false;
};

bool is_programs_thread() {
  return os::thread_id() != holding_thread && !is_own_thread() && !os::is_thread_of(driver) &&
         !os::is_thread_of(reinterpret_cast<void*>(library().cuptiGetVersion));
}

Thread& this_thread() {
  thread_local Thread thread;
  if (const auto watch = static_cast<uint32_t>(threads_inside >> 32); thread.watch != watch) {
    thread = {watch};
    os::guarded([] { thread.is_programs = is_programs_thread(); });
  }
  return thread;
}

void count_inside(const Thread& thread, int change) {
  uint64_t seen = threads_inside;
  while (seen >> 32 == thread.watch && !threads_inside.compare_exchange_weak(seen, seen + change)) {
  }
}

// The child of a fork has nobody to open it.
bool is_driver_closed() {
  const int64_t until_ns = closed_until_ns;
  return until_ns && os::monotonic_ns() < until_ns && holding_process == os::process_id();
}

void before_locking() {
  Thread& thread = this_thread();
  if (!thread.is_programs || thread.locks++) return;
  for (count_inside(thread, 1); is_driver_closed(); count_inside(thread, 1)) {
    count_inside(thread, -1);
    while (is_driver_closed()) os::sleep_ns(kNapWhileHeld);
  }
}

void after_unlocking() {
  if (Thread& thread = this_thread(); thread.locks && !--thread.locks) count_inside(thread, -1);
}

bool begin_watch() {
  static constexpr os::LockWatcher kWatcher{before_locking, after_unlocking};
  library();  // the threads must not be the ones to load it
  holding_process = os::process_id();
  holding_thread = os::thread_id();
  driver = find_driver_function("cuInit");
  const bool sees_locks = os::watch_locks(driver, kWatcher);
  // Only from now on is a thread sure to be heard unlocking too.
  threads_inside = ((threads_inside >> 32) + 1) << 32;
  return sees_locks;
}

}  // namespace

DriverHold::DriverHold() : sees_locks_(begin_watch()) {}

DriverHold::~DriverHold() {
  open();
  os::unwatch_locks(driver);
}

bool DriverHold::close_if(int64_t longest_ns, const std::function<bool()>& is_idle) {
  // It may need a lock that a held thread took before the watch, so the threads must not depend on its
  // return.
  const int64_t until_ns = os::monotonic_ns() + longest_ns + kTimeToReturn;
  closed_until_ns = until_ns;
  if (is_idle()) {
    closed_until_ns = os::monotonic_ns() + kLongestClosed;
    if (os::monotonic_ns() < until_ns) return true;
  }
  open();
  return false;
}

void DriverHold::open() { closed_until_ns = 0; }

DriverHold::Drain DriverHold::drain(int64_t longest_ns) {
  if (!sees_locks_) return Drain::kUnsupported;
  const int64_t deadline_ns = os::monotonic_ns() + longest_ns;
  CUresult result = CUDA_ERROR_NOT_READY;
  const auto is_idle = [&] {
    if (os::wait_until(longest_ns, [] { return !static_cast<uint32_t>(threads_inside); }))
      result = await_all_contexts(deadline_ns - os::monotonic_ns());
    return result == CUDA_SUCCESS;
  };
  if (close_if(longest_ns, is_idle)) return Drain::kIdle;
  return result == CUDA_ERROR_NOT_SUPPORTED ? Drain::kUnsupported : Drain::kBusy;
}

}  // namespace warptrace::cupti
