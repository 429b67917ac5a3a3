// The Python stacks of each kernel's first launches, by which a plain trace's findings name their lines.
#pragma once

#include <cstdint>

namespace warptrace::stacks {

// A callback adds about 4% to an eager operator. So it listens only until the launches bring no new line, and
// tries again every second. Use it from one thread at a time, while launches are traced.
class KernelLines {
 public:
  // Call it often. Does nothing in a process without Python. False if another tool holds CUPTI's subscriber.
  bool listen_if_due();
  void pause();

 private:
  bool is_listening_ = false, has_listened_ = false;
  int64_t due_ns_ = 0;
};

}  // namespace warptrace::stacks
