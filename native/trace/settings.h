#pragma once

#include <cstdint>
#include <string>

#include "os/system.h"

namespace warptrace::trace {

enum class ApiLevel { kNone, kLaunch, kRuntime, kAll };

// What src/warptrace/capture/environment.py puts in the environment.
struct Settings {
  static constexpr int64_t kUsualSegmentAge = 30 * os::kSecond;
  static Settings from_environment();

  std::string spool;
  bool is_from_outside = false;  // by `warptrace attach`, which sets no variable
  ApiLevel api = ApiLevel::kLaunch;
  bool whole_graphs = false;
  bool graph_scopes = true;
  bool kernel_lines = false;
  bool follows_events = false;  // it doubles what tracing adds to their calls, so the default leaves it out
  bool obey_profiler_calls = false;
  bool unified_memory = false;
  int64_t segment_age_ns = kUsualSegmentAge;
  bool is_bounded = false;  // by --keep-last
  bool sample_detaches = true, sample_windows_grow = false;
  int64_t sample_window_ns = 0, sample_period_ns = 0;  // 0 unless it samples
};

}  // namespace warptrace::trace
