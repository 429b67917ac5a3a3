#include "trace/settings.h"

#include <cstdlib>

#include "os/system.h"

namespace warptrace::trace {

Settings Settings::from_environment() {
  Settings settings;
  settings.spool = os::environment("WARPTRACE_SPOOL");
  const std::string api = os::environment("WARPTRACE_API");
  if (api == "none") settings.api = ApiLevel::kNone;
  if (api == "runtime") settings.api = ApiLevel::kRuntime;
  if (api == "all") settings.api = ApiLevel::kAll;
  settings.whole_graphs = os::environment("WARPTRACE_GRAPHS") == "graph";
  settings.graph_scopes = os::environment("WARPTRACE_GRAPH_SCOPES") != "0";
  settings.follows_events =
      settings.api >= ApiLevel::kRuntime ||
      (settings.api == ApiLevel::kLaunch && !os::environment("WARPTRACE_TORCH").empty());
  settings.obey_profiler_calls = os::environment("WARPTRACE_PROFILER_CALLS") == "1";
  const int seconds = atoi(os::environment("WARPTRACE_SEGMENT_SECONDS").c_str());
  settings.segment_age_ns = seconds > 0 ? seconds * os::kSecond : kUsualSegmentAge;
  settings.is_bounded = os::environment("WARPTRACE_BOUNDED") == "1";
  const int64_t window_ns = atoll(os::environment("WARPTRACE_SAMPLE_WINDOW_NS").c_str());
  const int64_t period_ns = atoll(os::environment("WARPTRACE_SAMPLE_PERIOD_NS").c_str());
  if (0 < window_ns && window_ns < period_ns)
    settings.sample_window_ns = window_ns, settings.sample_period_ns = period_ns;
  settings.sample_detaches = os::environment("WARPTRACE_SAMPLE_DETACHES") != "0";
  settings.sample_windows_grow = os::environment("WARPTRACE_SAMPLE_WINDOWS_GROW") == "1";
  // It is cheap only where CUPTI has its hooks on the launches anyway.
  settings.kernel_lines = os::environment("WARPTRACE_KERNEL_LINES") == "1" && settings.graph_scopes &&
                          settings.api != ApiLevel::kNone && !settings.sample_period_ns;
  // Starting it stalls a program that uses managed memory, and sampling would do so in every window.
  settings.unified_memory = os::environment("WARPTRACE_UNIFIED_MEMORY") == "1" && !settings.sample_period_ns;
  return settings;
}

}  // namespace warptrace::trace
