#include "trace/sampler.h"

#include <algorithm>
#include <utility>

#include "cupti/broker.h"
#include "cupti/functions.h"
#include "cupti/gate.h"
#include "trace/untraced_graphs.h"

namespace warptrace::trace {
namespace {

using cupti::Hold;
using os::kMillisecond;
using os::kSecond;

// If no gap between calls comes within this, tracing is switched regardless.
constexpr int64_t kLongestHoldToSwitch = 50 * kMillisecond;
// A program that is bound by its GPU may have this much queued. Holding it meanwhile costs it nothing.
constexpr int64_t kLongestHoldToClose = kSecond;
// Once the GPU is drained, each moment is lost to the program.
constexpr int64_t kWaitForGraphUsers = 20 * kMillisecond;
constexpr int64_t kLongestFinalize = 5 * kSecond;
constexpr int kMostDoublings = 6;
// CUPTI leaks some 100 kB each time it is attached. So windows become longer and rarer as a run goes on.
constexpr int64_t kDetachmentsPerDoubling = 64, kLongestGrownWindow = 3200 * kMillisecond;

// CUPTI stays blind to a context that is being made as it attaches. Few programs make any but the primary
// one.
constexpr int64_t kCalmAfterContext = 500 * kMillisecond, kWaitForContext = 60 * kSecond;

bool has_primary_context() {
  static const auto state_of = reinterpret_cast<decltype(&cuDevicePrimaryCtxGetState)>(
      cupti::find_driver_function("cuDevicePrimaryCtxGetState"));
  unsigned flags = 0;
  int is_active = 0;
  for (CUdevice device = 0; state_of && !is_active && state_of(device, &flags, &is_active) == CUDA_SUCCESS;)
    ++device;
  return is_active;
}

}  // namespace

bool Sampler::detaches() const {
  return settings_.sample_detaches && settings_.api != ApiLevel::kNone && cupti::library().detaches_safely();
}

bool Sampler::is_ready() {
  if (!detaches() || is_ready_) return true;
  const int64_t now_ns = os::monotonic_ns();
  if (!first_asked_ns_) first_asked_ns_ = now_ns;
  if (!context_seen_ns_ && has_primary_context()) context_seen_ns_ = os::monotonic_ns();
  return is_ready_ = context_seen_ns_ ? now_ns - context_seen_ns_ > kCalmAfterContext
                                      : now_ns - first_asked_ns_ > kWaitForContext;
}

bool Sampler::should_be_open(bool is_open, int64_t now_ns) {
  if (!is_open) {
    if (!schedule_.take_turn(now_ns)) return false;
    opened_ns_ = os::monotonic_ns();
  }
  return os::monotonic_ns() - opened_ns_ < schedule_.window_ns();
}

std::optional<int64_t> Sampler::open() {
  const bool was_attached = tracer_.is_attached();
  began_drained_ = !was_attached;  // attaching waits for all the work that is queued
  if (!was_attached) {
    // Listening comes first, since it fails if another tool has CUPTI, whose buffers attaching would take.
    const bool is_free = UntracedGraphs::instance().listen(writer_.graph_use());
    if (!is_free) status_.raise(spool::kSampleMetOtherTool);
    if (!is_free || !tracer_.attach()) return cupti::stop_listening(), std::nullopt;
    is_watching_ = cupti::watch_calls();
  }
  std::optional<Hold> hold;
  if (is_watching_) hold.emplace(Hold::Where::kAtStartsToo, kLongestHoldToSwitch).await_gap();
  if (!was_attached) tracer_.choose_calls(true);
  set_recording(true);
  opened_ns_ = os::monotonic_ns();
  return os::now_ns();
}

int64_t Sampler::close() {
  const int64_t asked_ns = os::now_ns();
  const bool is_backing_off = windows_before_next_try_ && windows_before_next_try_--;
  if (!is_watching_ || is_backing_off || !tracer_.is_still_ours() || UntracedGraphs::instance().any()) {
    std::optional<Hold> hold;
    if (is_watching_) hold.emplace(Hold::Where::kAtStartsToo, kLongestHoldToSwitch).await_gap();
    set_recording(false);
    stay_attached(detaches() ? spool::kSampleFoundNoRest : spool::kSampleCannotDetach);
    return asked_ns;
  }
  Hold hold(Hold::Where::kAtEnds, kLongestHoldToClose);
  const bool has_drained =
      os::wait_until(hold.time_left_ns() - kWaitForGraphUsers, [&] { return is_drained(); });
  const auto rests = [&] { return is_at_rest(hold); };
  const bool came_to_rest = has_drained && os::wait_until(kWaitForGraphUsers, rests);
  const int64_t drained_ns = os::now_ns();
  if (came_to_rest) hold.extend(kLongestFinalize);
  set_recording(false);
  // A thread that was not held may have begun something meanwhile.
  const auto spares_graphs = [] { return !UntracedGraphs::instance().any(); };
  if (came_to_rest && os::wait_until(kWaitForGraphUsers, rests) && tracer_.detach_now(spares_graphs)) {
    UntracedGraphs::instance().forget();
    failures_ = 0;
    if (++detachments_ % kDetachmentsPerDoubling == 0 && settings_.sample_windows_grow &&
        schedule_.window_ns() < kLongestGrownWindow)
      schedule_.double_lengths();
    return began_drained_ ? drained_ns : asked_ns;
  }
  // A try holds the program up, and what spoiled this one will probably spoil the next.
  windows_before_next_try_ = (1 << std::min(failures_++, kMostDoublings)) - 1;
  stay_attached(spool::kSampleFoundNoRest);
  return drained_ns;
}

void Sampler::set_recording(bool is_on) {
  if (!is_on) UntracedGraphs::instance().is_paused = true;
  tracer_.set_recording(is_on);
  if (is_on) UntracedGraphs::instance().is_paused = false;
}

bool Sampler::is_drained() { return cupti::no_call_is_in_progress() && tracer_.drain_step(); }

bool Sampler::is_at_rest(const Hold& hold) {
  if (!is_drained()) return false;
  const auto users = writer_.graph_use().threads();
  const auto is_out_of_the_way = [&](uint32_t thread) {
    // On Windows few threads have names.
    return hold.holds(thread) || (!os::kIsWindows && os::thread_name(thread).empty());
  };
  // One of them may have launched on its way to being held.
  return std::all_of(users.begin(), users.end(), is_out_of_the_way) && is_drained();
}

void Sampler::stay_attached(spool::Flag why) {
  if (!settings_.sample_detaches) return;
  status_.raise(why);
  status_.update([](spool::Status& status) { ++status.samples_stayed_attached; });
}

}  // namespace warptrace::trace
