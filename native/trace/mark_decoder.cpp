#include "trace/mark_decoder.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/operator_inputs.h"
#include "os/library.h"

namespace warptrace::trace {
namespace {

using marks::Event;
using marks::ThreadLog;
using Type = Event::Type;

constexpr size_t kMostOpenSpans = 100'000;
constexpr size_t kMostSavedOpenScopes = 1'000;
// About a second. A thread that only waits for the GPU should not have to fault its log in again.
constexpr int kRoundsToKeepBuffers = 100;
constexpr uint8_t kDeviceMemory = 3;  // in CUPTI's numbers

bool touches_window(const Event& begin, uint32_t window_at_end) {
  return begin.window % 2 || window_at_end != begin.window;
}

template <class Visit>
void for_each_event(std::string_view events, Visit visit) {
  while (!events.empty()) {
    Event event;
    memcpy(&event, events.data(), sizeof event);
    const std::string_view texts = events.substr(sizeof event, event.text_bytes[0] + event.text_bytes[1]);
    visit(event, texts);
    events.remove_prefix(sizeof event + texts.size());
  }
}

}  // namespace

void MarkDecoder::drain_logs() {
  spool::Loss lost{};
  for (ThreadLog* log : ThreadLog::all()) {
    Thread& thread = threads_[log];
    thread.has_exited = log->has_exited;
    thread.events = log->take(thread.buffer, lost);
    // One thread may end what another began, so these ends are gathered from all logs first.
    for_each_event(thread.events, [&](const Event& event, std::string_view) {
      if (event.type == Type::kEndSpan) ends_.emplace(event.id, End{event});
    });
  }
  for (auto& [log, thread] : threads_) {
    for_each_event(thread.events,
                   [&, id = log->thread, &ranges = thread.ranges](
                       const Event& event, std::string_view texts) { decode(event, texts, id, ranges); });
    thread.idle_rounds = thread.events.empty() ? std::min(thread.idle_rounds + 1, kRoundsToKeepBuffers) : 0;
    if (thread.idle_rounds == kRoundsToKeepBuffers) thread.buffer = std::vector<char>();
  }
  for (auto end = ends_.begin(); end != ends_.end();) {
    const bool is_done = end_anywhere(end->second.event) || std::exchange(end->second.has_waited, true);
    end = is_done ? ends_.erase(end) : std::next(end);
  }
  forget_exited_threads();
  // If the process is killed, a scope's parent must be in the spool too.
  const bool is_new_segment = saved_any_ && saved_segment_ != spool_.segment_number();
  if (std::exchange(has_written_child_, false) || is_new_segment) save_open_scopes(latest_window_);
  status_.update([&](spool::Status& status) { spool::add_loss(status.overload, lost); });
}

void MarkDecoder::forget_exited_threads() {
  for (auto each = threads_.begin(); each != threads_.end();) {
    if (!each->second.has_exited) {
      ++each;
      continue;
    }
    for (const OpenScope& range : each->second.ranges) write(range, 0, latest_window_);
    ThreadLog::discard(each->first);
    each = threads_.erase(each);
  }
}

void MarkDecoder::decode(const Event& event, std::string_view texts, uint32_t thread, Ranges& ranges) {
  const std::string_view first = texts.substr(0, event.text_bytes[0]), second = texts.substr(first.size());
  has_changed_ = true;
  latest_window_ = std::max(latest_window_, event.window);
  if (!second.empty() && (event.type == Type::kEndRange || event.type == Type::kEndSpan))
    add_tags_at_end(event, second, ranges);
  switch (event.type) {
    case Type::kBeginRange:
      return ranges.push_back(open(event, texts, thread, ranges));
    case Type::kEndRange:
      return void(end_range(event, ranges));
    case Type::kBeginSpan:
      if (spans_.size() == kMostOpenSpans)
        return void(write(open(event, texts, thread, ranges), 0, event.window));
      spans_.emplace(event.id, open(event, texts, thread, ranges));
      if (!ranges.empty()) ranges.back().is_spans_parent = true;
      return;
    case Type::kEndSpan:
      if (event.id & Event::kUnordered ? end_range(event, ranges) : end_span(event)) ends_.erase(event.id);
      return;
    case Type::kBeginRun:
      return begin_run(event, thread, ranges);
    case Type::kMark:
      return void(write(open(event, texts, thread, ranges), event.time_ns, event.window));
    case Type::kCount:
      return spool_.add(spool::Counter{event.time_ns, event.value, spool_.intern(first), thread});
    case Type::kStack:
      return spool_.add(
          spool::Stack{event.time_ns, unwrap_(event.id), spool_.intern(first), spool_.intern(second)});
    case Type::kKernelLine:
      return spool_.add(spool::KernelLine{static_cast<int64_t>(event.id), spool_.intern(first),
                                          spool_.intern(second),
                                          spool_.intern_at(event.python_stack->c_str())});
    case Type::kTensorMemory: {
      marks::TensorFacts facts;
      memcpy(&facts, first.data(), sizeof facts);
      return spool_.add(
          spool::Allocation{event.time_ns, 0, static_cast<int64_t>(event.id), event.bytes,
                            facts.allocated_bytes, facts.reserved_bytes, event.device, thread,
                            spool_.intern_at(facts.python_stack ? facts.python_stack->c_str() : nullptr),
                            event.operation, spool::Allocator::kTorch, kDeviceMemory});
    }
    case Type::kTensorRole:
      return spool_.add(spool::TensorRole{event.time_ns, static_cast<int64_t>(event.id), event.bytes,
                                          event.device, spool_.intern(first), spool_.intern(second)});
    case Type::kCollectiveCalls:
      for (size_t at = 0; at < first.size(); at += sizeof(spool::CollectiveCall)) {
        spool::CollectiveCall call;
        memcpy(&call, first.data() + at, sizeof call);
        if (call.correlation) call.correlation = unwrap_(static_cast<uint32_t>(call.correlation));
        spool_.add(call);
      }
      return;
    case Type::kNote:
      if (notes_.emplace(texts).second) spool_.add(spool::Note{spool_.intern(second), spool_.intern(first)});
      return;
    case Type::kGraphNode: {
      if (event.original) return graph_scopes_.copied(event.id, event.original);
      std::string path;
      for (const OpenScope& range : ranges) path.append(path.empty() ? "" : "\x1f").append(range.name());
      return graph_scopes_.captured(event.id, std::move(path), event.time_ns, thread);
    }
  }
}

MarkDecoder::OpenScope MarkDecoder::open(const Event& begin, std::string_view texts, uint32_t thread,
                                         Ranges& ranges) {
  while (!ranges.empty() && ranges.back().begin.id & Event::kUnordered) {
    const auto end = ends_.find(ranges.back().begin.id);
    if (end == ends_.end() || end->second.event.time_ns >= begin.time_ns) break;
    end_range(end->second.event, ranges);
    ends_.erase(end);
  }
  return {begin, thread, ++last_scope_id_, ranges.empty() ? 0 : ranges.back().id, std::string(texts)};
}

void MarkDecoder::add_tags_at_end(const Event& end, std::string_view tags, Ranges& ranges) {
  if (end.type == Type::kEndSpan) {
    if (const auto span = spans_.find(end.id); span != spans_.end()) span->second.add_tags(tags);
    return;
  }
  for (OpenScope& range : ranges)
    if (range.begin.id == end.id) range.add_tags(tags);
}

// Two JSON objects become one.
void MarkDecoder::OpenScope::add_tags(std::string_view more) {
  if (texts.size() > begin.text_bytes[0]) {
    texts.back() = ',';
    more.remove_prefix(1);
  }
  texts += more;
}

// It stands among the thread's ranges under its span's id, so that the span is the parent of what it holds.
void MarkDecoder::begin_run(Event begin, uint32_t thread, Ranges& ranges) {
  const auto found = spans_.find(begin.id & ~Event::kUnordered);
  if (found == spans_.end()) return;
  OpenScope& span = found->second;
  span.has_runs = true;
  // Readers place the span by what is open at its start, which must not be its own run.
  begin.time_ns = std::max(begin.time_ns, span.begin.time_ns + 1);
  begin.source = span.begin.source;
  begin.text_bytes[0] = span.begin.text_bytes[0];
  ranges.push_back({begin, thread, span.id, span.parent, std::string(span.name())});
}

// False if it is not among these, as when it began in an earlier recording.
bool MarkDecoder::end_range(const Event& end, Ranges& ranges) {
  const auto range = std::find_if(ranges.rbegin(), ranges.rend(),
                                  [&](const OpenScope& each) { return each.begin.id == end.id; });
  if (range == ranges.rend()) return false;
  if (!write(*range, end.time_ns, end.window) && !range->is_run()) {
    std::for_each(ranges.rbegin(), range, [&](OpenScope& inner) { inner.skip_parent(*range); });
    for (OpenScope& outer : ranges)
      outer.is_spans_parent |= range->is_spans_parent && outer.id == range->parent;
    pass_spans_up(*range);
  }
  ranges.erase(std::next(range).base());
  return true;
}

// It lay wholly in a pause, and what began inside it may outlast that.
void MarkDecoder::pass_spans_up(const OpenScope& unwritten) {
  if (!unwritten.is_spans_parent && !unwritten.has_runs) return;
  for (auto& [id, span] : spans_) span.skip_parent(unwritten);
}

bool MarkDecoder::end_anywhere(const Event& end) {
  const auto ends_range = [&](auto& each) { return end_range(end, each.second.ranges); };
  return end.id & Event::kUnordered ? std::any_of(threads_.begin(), threads_.end(), ends_range)
                                    : end_span(end);
}

bool MarkDecoder::end_span(const Event& end) {
  const auto span = spans_.extract(end.id);
  if (span && !write(span.mapped(), end.time_ns, end.window)) pass_spans_up(span.mapped());
  return !span.empty();
}

bool MarkDecoder::write(const OpenScope& scope, int64_t end_ns, uint32_t window) {
  if (!touches_window(scope.begin, window)) return false;
  if (scope.is_run()) {
    const int64_t start_ns = scope.begin.time_ns;
    spool_.add(spool::ScopeRun{start_ns, end_ns ? std::max(start_ns, end_ns) : 0, scope.id,
                               spool_.intern(scope.name()), scope.thread, scope.begin.source});
    return true;
  }
  spool_.add(to_record(scope, end_ns));
  has_written_child_ |= scope.parent != 0;
  return true;
}

spool::Scope MarkDecoder::to_record(const OpenScope& scope, int64_t end_ns) {
  const Event& begin = scope.begin;
  const auto kind = begin.type == Type::kBeginRange  ? spool::ScopeKind::kRange
                    : begin.type == Type::kBeginSpan ? spool::ScopeKind::kSpan
                    : scope.is_run()                 ? spool::ScopeKind::kRun
                                                     : spool::ScopeKind::kMark;
  const std::string_view detail = std::string_view(scope.texts).substr(begin.text_bytes[0]);
  const bool has_inputs =
      begin.source == spool::Source::kOperator || begin.source == spool::Source::kAnnotation;
  marks::describe_inputs(has_inputs ? detail : "", inputs_);
  return {begin.time_ns,
          end_ns,
          scope.id,
          scope.parent,
          spool_.intern(scope.name()),
          has_inputs ? 0 : spool_.intern(detail),
          spool_.intern_at(begin.domain),
          spool_.intern(inputs_),
          scope.thread,
          kind,
          begin.source,
          scope.has_runs};
}

template <class Visit>
void MarkDecoder::for_each_open_scope(Visit visit) const {
  for (const auto& [log, thread] : threads_) std::for_each(thread.ranges.begin(), thread.ranges.end(), visit);
  for (const auto& [id, span] : spans_) visit(span);
}

void MarkDecoder::save_open_scopes(uint32_t window) {
  latest_window_ = std::max(latest_window_, window);
  if (!has_changed_ && saved_segment_ == spool_.segment_number() && saved_window_ == window) return;
  std::vector<spool::Scope> open;
  for_each_open_scope([&](const OpenScope& scope) {
    if (open.size() < kMostSavedOpenScopes && touches_window(scope.begin, window)) {
      open.push_back(to_record(scope, 0));
    }
  });
  if (!open.empty() || saved_any_) spool_.set_open_scopes(open);
  saved_any_ = !open.empty();
  has_changed_ = false;
  saved_segment_ = spool_.segment_number();
  saved_window_ = window;
}

void MarkDecoder::finish(uint32_t window) {
  drain_logs();
  drain_logs();  // pairs the span ends that came early
  for_each_open_scope([&](const OpenScope& scope) { write(scope, 0, window); });
  if (saved_any_) spool_.set_open_scopes({});
  if (expects_torch_hook_ && !marks::is_torch_hooked &&
      os::loaded_library(os::kIsWindows ? "torch_python.dll" : "libtorch_python.so")) {
    spool_.add(spool::Note{0, spool_.intern("torch_not_hooked")});
  }
}

}  // namespace warptrace::trace
