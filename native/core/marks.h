// What the program says about itself: scopes, counters and the like. Each call copies one event into its
// thread's log, for the writer to pick up. All are safe on any thread, and do nothing unless recording.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

#include "spool/format.h"

namespace warptrace::marks {

using spool::Source;

// Ranges nest within one source and domain. `domain` is null, or a string that lives for ever.
struct Origin {
  Source source;
  const char* domain = nullptr;
};

// `tags` is a JSON object; but for an operator or an annotation, the bytes of a PackedInputs.
// Those that are given at the end are added. Both return the range's depth in its origin, from 0; or -1.
int begin_range(Origin origin, std::string_view name, std::string_view tags = {}) noexcept;
int end_range(Origin origin, std::string_view tags = {}) noexcept;

uint64_t begin_span(Origin origin, std::string_view name, std::string_view tags = {}) noexcept;
// A range that `end_span` ends, on any thread and in any order.
uint64_t begin_unordered_range(Origin origin, std::string_view name, std::string_view tags = {}) noexcept;
void end_span(uint64_t span, std::string_view tags = {}) noexcept;
// Between these, on the thread that began it, the span's own task runs.
void resume_span(uint64_t span) noexcept;
void suspend_span(uint64_t span) noexcept;
// Tells the ledger of a scope that its source could not follow.
void lose_scope() noexcept;

void mark(Origin origin, std::string_view name, std::string_view tags = {}) noexcept;
void count(std::string_view name, double value) noexcept;

// Frames are one a line, innermost first.
void stack(uint32_t correlation, std::string_view python, std::string_view native) noexcept;
// `previous` is the kernel that the thread launched before, or "". `python_stack` lives for ever.
void kernel_line(std::string_view symbol, std::string_view previous, int64_t blocks,
                 const std::string* python_stack) noexcept;

struct TensorFacts {
  int64_t allocated_bytes, reserved_bytes;  // what the allocator holds on the device afterwards
  const std::string* python_stack;          // null, or lives for ever
};
void tensor_memory(spool::Operation operation, int device, uint64_t address, int64_t bytes,
                   TensorFacts facts) noexcept;
void tensor_role(std::string_view role, std::string_view layer, int device, uint64_t address,
                 int64_t bytes) noexcept;

// A correlation is CUPTI's, of 32 bits.
void collective_calls(const spool::CollectiveCall* calls, size_t count) noexcept;

// For the ledger: a code from warptrace/model/reasons, whose sentence may hold `{detail}`. Repeats count
// once.
void note(std::string_view code, std::string_view detail = {}) noexcept;

// Whether the PyTorch hook has run in this process.
inline std::atomic<bool> is_torch_hooked{false};

// A graph node was made under this thread's open ranges; or, if `original` is not 0, copied from that one.
void graph_node(uint64_t node, uint64_t original) noexcept;

}  // namespace warptrace::marks
