// Keeps the program's threads out of the driver with no help from CUPTI, so it lasts while CUPTI attaches or
// is finalized. Both wait for the GPU under a lock that every launch needs, and so for ever if a kernel waits
// for a later call. They are safe if the GPU is idle and this is closed.
//
// The driver submits work and makes contexts only under locks, and a thread waits here as it is about to take
// its first. That is in the midst of a call, where CUPTI itself would block it.
#pragma once

#include <cstdint>
#include <functional>

namespace warptrace::cupti {

// One at a time. Neither the thread that makes it, nor ours, the driver's and CUPTI's, are held.
class DriverHold {
 public:
  // Begins to watch. A thread that has a lock by now may be held with it, so let a moment pass before
  // closing.
  DriverHold();
  ~DriverHold();
  DriverHold(const DriverHold&) = delete;

  // Closes, and stays closed if `is_idle`, which should take `longest_ns` at most. Threads go on by
  // themselves if it takes a second more, and else after half a minute.
  bool close_if(int64_t longest_ns, const std::function<bool()>& is_idle);
  void open();

  // The same for before CUPTI first attaches: idle is when no thread has a lock, and no context has work.
  enum class Drain { kIdle, kBusy, kUnsupported };
  Drain drain(int64_t longest_ns);

 private:
  const bool sees_locks_;
};

}  // namespace warptrace::cupti
