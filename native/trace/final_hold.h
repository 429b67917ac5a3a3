// Ends a recording that `warptrace attach` began. A program that calls `shutdown` stands still while CUPTI is
// finalized. This one runs on, so its threads are held instead, on the conditions of trace/sampler.h.
#pragma once

#include <atomic>
#include <optional>

#include "cupti/gate.h"
#include "trace/activity_tracer.h"

namespace warptrace::trace {

class FinalHold {
 public:
  // As recording begins: listens for the captures and the graph launches that can forbid finalizing.
  static void prepare(GraphUse& graph_use);

  // Brings the program to rest, if it can. Make it while work is still recorded and calls are watched.
  FinalHold(ActivityTracer& tracer, GraphUse& graph_use, const std::atomic<bool>& is_exiting);
  // Once recording is off: collects the last records, and lets go. If that is safe, it first finalizes CUPTI
  // and leaves a fresh one, which traces nothing and has no subscriber.
  void detach();

 private:
  bool try_to_rest(int64_t longest_drain_ns, int64_t wait_for_graph_users_ns);
  bool restart_cupti();

  ActivityTracer& tracer_;
  GraphUse& graph_use_;
  const std::atomic<bool>& is_exiting_;
  std::optional<cupti::Hold> hold_;  // while the program is at rest
};

}  // namespace warptrace::trace
