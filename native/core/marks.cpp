#include "core/marks.h"

#include <algorithm>

#include "core/recording.h"
#include "core/scope_observer.h"
#include "core/thread_log.h"
#include "os/system.h"

namespace warptrace::marks {
namespace {

using spool::Kind;
using Type = Event::Type;

// Bounds the memory of a program that never ends its ranges.
constexpr size_t kDeepestRange = 4096;

std::atomic<uint64_t> last_span_id{0};

// Stamps the event and logs it.
[[gnu::always_inline]] inline bool log_in(const core::Recording& recorder, ThreadLog& own, Event event,
                                          Kind kind, std::string_view first = {},
                                          std::string_view second = {}) noexcept {
  event.window = recorder.window_changes();
  const bool is_open = event.window % 2;
  if (!is_open && event.type >= Type::kMark) return false;
  event.time_ns = os::now_ns();
  const bool logged = own.append(event, first, second);
  if (!logged && is_open) own.count_lost(kind);
  return logged;
}

bool log(Event event, Kind kind, std::string_view first = {}, std::string_view second = {}) noexcept {
  bool logged = false;
  if (const core::Recording* recorder = core::recording()) {
    os::guarded([&] { logged = log_in(*recorder, ThreadLog::mine(), event, kind, first, second); });
  }
  return logged;
}

Event scope_event(Type type, Origin origin, uint64_t id) {
  Event event{type, origin.source};
  event.id = id;
  event.domain = origin.domain;
  return event;
}

// Null if there is none.
ThreadLog::OpenRange* innermost(std::vector<ThreadLog::OpenRange>& ranges, Origin origin) {
  for (size_t place = ranges.size(); place--;) {
    ThreadLog::OpenRange& range = ranges[place];
    if (range.origin.source == origin.source && range.origin.domain == origin.domain) return &range;
  }
  return nullptr;
}

core::ScopeKey key_of(const ThreadLog& own, Origin origin, int depth) {
  return {&own, origin.domain, static_cast<int>(origin.source), depth};
}

// NVIDIA's libraries mark their own calls whether or not anyone asked. That is no reason to take the
// subscriber away from torch.profiler. NCCL is one, but only its graph nodes tell which calls a replay runs.
bool is_library_domain(const char* domain) {
  const std::string_view name = domain ? domain : "";
  return name == "CCCL" || name == "NVSHMEM" ||
         (name.size() > 2 && name.substr(0, 2) == "cu" && name[2] >= 'A' && name[2] <= 'Z');
}

void follow_graph_nodes(core::Recording& recorder, Origin origin) {
  if (!recorder.follows_graph_nodes() && !is_library_domain(origin.domain)) recorder.follow_graph_nodes();
}

uint64_t begin_by_id(Type type, uint64_t id, Origin origin, std::string_view name, std::string_view tags) {
  const bool is_logged = log(scope_event(type, origin, id), Kind::kScope, name, tags);
  if (is_logged && core::scope_observer) core::scope_observer->began({nullptr, nullptr, 0, id}, name);
  return is_logged ? id : 0;
}

}  // namespace

int begin_range(Origin origin, std::string_view name, std::string_view tags) noexcept {
  core::Recording* recorder = core::recording();
  if (!recorder) return -1;
  follow_graph_nodes(*recorder, origin);
  int depth = -1;
  os::guarded([&] {
    ThreadLog& own = ThreadLog::mine();
    if (own.open_ranges.size() == kDeepestRange) {
      ++own.ranges_too_deep;
      return own.count_lost(Kind::kScope);
    }
    const auto* parent = innermost(own.open_ranges, origin);
    depth = parent ? parent->depth + 1 : 0;
    own.open_ranges.push_back({origin, ++own.last_range_id, depth});
    if (core::scope_observer) core::scope_observer->began(key_of(own, origin, depth), name);
    const Event event = scope_event(Type::kBeginRange, origin, own.last_range_id);
    if (!log_in(*recorder, own, event, Kind::kScope, name, tags)) own.open_ranges.back().id = 0;
  });
  return depth;
}

int end_range(Origin origin, std::string_view tags) noexcept {
  ThreadLog* own = ThreadLog::mine_if_any();
  if (!own) return -1;
  if (own->ranges_too_deep) {
    --own->ranges_too_deep;
    return -1;
  }
  const auto* found = innermost(own->open_ranges, origin);
  if (!found) return -1;
  const ThreadLog::OpenRange range = *found;
  own->open_ranges.erase(own->open_ranges.begin() + (found - own->open_ranges.data()));
  if (core::scope_observer) core::scope_observer->ended(key_of(*own, origin, range.depth));
  const core::Recording* recorder = range.id ? core::recording() : nullptr;
  if (recorder)
    log_in(*recorder, *own, scope_event(Type::kEndRange, origin, range.id), Kind::kScope, {}, tags);
  return range.depth;
}

uint64_t begin_span(Origin origin, std::string_view name, std::string_view tags) noexcept {
  return begin_by_id(Type::kBeginSpan, ++last_span_id, origin, name, tags);
}

uint64_t begin_unordered_range(Origin origin, std::string_view name, std::string_view tags) noexcept {
  if (core::Recording* recorder = core::recording()) follow_graph_nodes(*recorder, origin);
  return begin_by_id(Type::kBeginRange, ++last_span_id | Event::kUnordered, origin, name, tags);
}

void end_span(uint64_t span, std::string_view tags) noexcept {
  if (core::scope_observer) core::scope_observer->ended({nullptr, nullptr, 0, span});
  if (span) log(scope_event(Type::kEndSpan, {}, span), Kind::kScope, {}, tags);
}

void resume_span(uint64_t span) noexcept {
  log(scope_event(Type::kBeginRun, {}, span | Event::kUnordered), Kind::kScopeRun);
}

void suspend_span(uint64_t span) noexcept {
  log(scope_event(Type::kEndRange, {}, span | Event::kUnordered), Kind::kScopeRun);
}

void lose_scope() noexcept {
  const core::Recording* recorder = core::recording();
  if (recorder && recorder->is_window_open()) os::guarded([] { ThreadLog::mine().count_lost(Kind::kScope); });
}

void mark(Origin origin, std::string_view name, std::string_view tags) noexcept {
  log(scope_event(Type::kMark, origin, 0), Kind::kScope, name, tags);
}

void count(std::string_view name, double value) noexcept {
  Event event{Type::kCount};
  event.value = value;
  log(event, Kind::kCounter, name);
}

void stack(uint32_t correlation, std::string_view python, std::string_view native) noexcept {
  Event event{Type::kStack};
  event.id = correlation;
  log(event, Kind::kStack, python, native);
}

void kernel_line(std::string_view symbol, std::string_view previous, int64_t blocks,
                 const std::string* python_stack) noexcept {
  Event event{Type::kKernelLine};
  event.id = blocks;
  event.python_stack = python_stack;
  log(event, Kind::kKernelLine, symbol, previous);
}

void tensor_memory(spool::Operation operation, int device, uint64_t address, int64_t bytes,
                   TensorFacts facts) noexcept {
  Event event{Type::kTensorMemory, {}, operation, static_cast<uint8_t>(device)};
  event.id = address;
  event.bytes = bytes;
  log(event, Kind::kAllocation, {reinterpret_cast<const char*>(&facts), sizeof facts});
}

void tensor_role(std::string_view role, std::string_view layer, int device, uint64_t address,
                 int64_t bytes) noexcept {
  Event event{Type::kTensorRole, {}, {}, static_cast<uint8_t>(device)};
  event.id = address;
  event.bytes = bytes;
  log(event, Kind::kTensorRole, role, layer);
}

void collective_calls(const spool::CollectiveCall* calls, size_t count) noexcept {
  constexpr size_t kCallsPerEvent = 512;
  for (size_t first = 0; first < count; first += kCallsPerEvent) {
    const size_t bytes = std::min(count - first, kCallsPerEvent) * sizeof *calls;
    log(Event{Type::kCollectiveCalls}, Kind::kCollectiveCall,
        {reinterpret_cast<const char*>(calls + first), bytes});
  }
}

void note(std::string_view code, std::string_view detail) noexcept {
  log(Event{Type::kNote}, Kind::kScope, code, detail);
}

void graph_node(uint64_t node, uint64_t original) noexcept {
  Event event{Type::kGraphNode};
  event.id = node;
  event.original = original;
  log(event, Kind::kScope);
}

}  // namespace warptrace::marks
