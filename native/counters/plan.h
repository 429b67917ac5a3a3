// What to measure in this run. src/warptrace/counters/plan.py writes it, in the folder of WARPTRACE_COUNTERS.
#pragma once

#include <functional>

#include "counters/chip.h"

namespace warptrace::counters {

struct Filter {
  std::function<bool(const std::string&)> kernel;     // null for all
  std::vector<std::pair<int64_t, int64_t>> launches;  // empty for all
  std::vector<int> devices;                           // empty for all
  std::string scope;
  int64_t context = -1, stream = -1;
  int64_t most = INT64_MAX;  // of each kernel's launches that match

  bool takes_name(const std::string& demangled) const { return !kernel || kernel(demangled); }
  bool takes_device(int device) const;
  bool takes_launch(int64_t number) const;
  bool takes_everything() const;
};

struct Plan {
  // Throws Failure.
  static Plan read(const std::string& folder);

  enum class Task { kNone, kReplayKernels, kOnePass, kSass, kPcSampling, kPmSampling };
  Task task = Task::kNone;
  std::string folder;  // with its separator
  int64_t run = 0;     // only run 0 is traced
  size_t pass = 0;
  bool may_rerun = false, only_graphs = false, only_kernels = false, waits_for_profiler_start = false;
  bool unbatched = false;
  int64_t period = 0;  // PC sampling: 2 to this power cycles. PM sampling: nanoseconds
  Names metrics;
  std::vector<Filter> filters;

  bool takes_device(int device) const;
};

}  // namespace warptrace::counters
