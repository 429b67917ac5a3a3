#include "trace/final_hold.h"

#include <algorithm>

#include "cupti/broker.h"
#include "cupti/driver.h"
#include "cupti/spare_modules.h"
#include "trace/contexts.h"
#include "trace/rest.h"
#include "trace/untraced_graphs.h"

namespace warptrace::trace {
namespace {

constexpr int64_t kWaitForUnwatchedCalls = 50 * os::kMillisecond;
// While the GPU drains, holding costs the program little.
constexpr int64_t kWaitForRest = 5 * os::kSecond;
// A thread that uses graphs may be waiting for one that is held. So each try lets go, and the next is longer.
constexpr int64_t kWaitsForGraphUsersMs[] = {20, 40, 80, 160, 320, 640};
constexpr int64_t kWaitForUnrecordedWork = os::kSecond, kLongestHoldAtRest = 10 * os::kSecond;

// No record tells of work from before or after the recording, or of a stream that waits for a value. Nor does
// any tell of a capture that began before we came, unless the context is newer than that.
bool becomes_idle(CUcontext context) {
  if (contexts::saw_creation_of(context)) return cupti::await_queued_work(context, kWaitForUnrecordedWork);
  return cupti::spare_modules::await_idle(context, kWaitForUnrecordedWork);
}

}  // namespace

void FinalHold::prepare(GraphUse& graph_use) {
  contexts::forget();
  contexts::watch_again();
  UntracedGraphs::instance().is_paused = false;
  UntracedGraphs::instance().listen(graph_use);
}

FinalHold::FinalHold(ActivityTracer& tracer, GraphUse& graph_use, const std::atomic<bool>& is_exiting)
    : tracer_(tracer), graph_use_(graph_use), is_exiting_(is_exiting) {
  if (cupti::is_watching_calls() && tracer.may_finalize()) {
    os::sleep_ns(kWaitForUnwatchedCalls);
    const int64_t deadline_ns = os::monotonic_ns() + kWaitForRest;
    const auto left_ns = [&] { return is_exiting ? 0 : deadline_ns - os::monotonic_ns(); };
    for (const int64_t wait_ms : kWaitsForGraphUsersMs) {
      const int64_t wait_ns = wait_ms * os::kMillisecond;
      if (left_ns() <= 0 || try_to_rest(left_ns(), wait_ns)) break;
      os::wait_until(wait_ns, [&] { return left_ns() <= 0; });
    }
  }
  UntracedGraphs::instance().is_paused = true;
}

bool FinalHold::try_to_rest(int64_t longest_drain_ns, int64_t wait_for_graph_users_ns) {
  if (contexts::may_be_capturing() || UntracedGraphs::instance().any()) return false;
  hold_.emplace(cupti::Hold::Where::kAtEnds, kLongestHoldAtRest);
  const auto rests = [&] { return is_exiting_ || is_at_rest(tracer_, graph_use_, *hold_); };
  if (os::wait_until(longest_drain_ns, [&] { return is_exiting_ || is_drained(tracer_); }) &&
      os::wait_until(wait_for_graph_users_ns, rests) && !is_exiting_) {
    hold_->extend(kLongestHoldAtRest);
    return true;
  }
  hold_.reset();
  return false;
}

bool FinalHold::restart_cupti() {
  const auto is_idle = [&] {
    const auto all = cupti::list_contexts();
    if (!all || contexts::may_be_capturing() || !std::all_of(all->begin(), all->end(), becomes_idle))
      return false;
    cupti::spare_modules::load();
    return true;
  };
  cupti::DriverHold driver_hold;
  const auto is_still_safe = [&] {
    return tracer_.may_finalize() && !is_exiting_ &&
           keep_at_rest(driver_hold, kWaitForUnrecordedWork, is_idle);
  };
  if (!tracer_.detach_now(is_still_safe)) return false;
  UntracedGraphs::instance().forget();
  hold_.reset();
  // The driver will never again drain for a first attachment, so this is the last safe moment for the next.
  os::sleep_ns(kWaitToAttach);
  cupti::may_subscribe();
  return true;
}

void FinalHold::detach() {
  if (!hold_) tracer_.flush_for_the_last_time();
  if (hold_ && restart_cupti()) return;
  hold_.reset();
  UntracedGraphs::instance().assume_all_untraced();
  tracer_.stay_attached();
}

}  // namespace warptrace::trace
