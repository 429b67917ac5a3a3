// The calling thread's call stacks as text: one frame a line, innermost first.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

#include "os/system.h"

namespace warptrace::stacks {

// "FILE:LINE in FUNCTION". Empty unless the thread is in CPython 3.10 to 3.14. It needs no GIL.
// The text lasts until the thread's next call.
const std::string& python_stack();

bool has_readable_python();
// The version of this process's Python if `python_stack` cannot read it, or else "".
std::string unreadable_python();

// A copy that lives for ever; or null if it is empty, or once the copies fill their share of memory.
const std::string* lasting_python_stack();

// "OBJECT+0xOFFSET SYMBOL", which capture/source_lines.py turns into source lines. It leaves out the driver,
// CUPTI and us, and ends where the Python interpreter begins.
const std::string& native_stack();

// Made from each word that sets a stack apart.
struct StackKey {
  void add(uint64_t word) {
    value = (value ^ word) * 0x9e3779b97f4a7c15;
    value ^= value >> 32;
  }
  uint64_t value = 0;
};

// Spares a thread the work of describing a stack that it has seen before.
class StackCache {
 public:
  struct Entry {
    std::string text;
    const std::string* lasting = nullptr;  // for the cache's user to set
  };

  template <class Describe>
  Entry& entry(uint64_t key, Describe describe) {
    if (const auto found = texts_.find(key); found != texts_.end()) return found->second;
    if (bytes_ > kMostBytes) {
      texts_.clear();
      bytes_ = 0;
    }
    std::string text = describe();
    if (!text.empty()) text.pop_back();  // the last line's end
    bytes_ += text.size() + kEntryBytes;
    return texts_[key] = {std::move(text)};
  }

 private:
  static constexpr size_t kMostBytes = 16 << 20, kEntryBytes = 64;
  size_t bytes_ = 0;
  std::unordered_map<uint64_t, Entry> texts_;
};

// The thread's own `Cache`. A thread_local object would be destroyed before the program's exit handlers
// and static destructors, which may still launch kernels.
template <class Cache>
Cache& per_thread() {
  static const os::ThreadSlot slot([](void* cache) { delete static_cast<Cache*>(cache); });
  void* cache = slot.get();
  if (!cache) slot.set(cache = new Cache);
  return *static_cast<Cache*>(cache);
}

}  // namespace warptrace::stacks
