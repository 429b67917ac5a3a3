#include "stacks/kernel_lines.h"

#include <algorithm>
#include <atomic>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "core/launch_calls.h"
#include "core/marks.h"
#include "cupti/broker.h"
#include "os/system.h"
#include "stacks/frames.h"

namespace warptrace::stacks {
namespace {

constexpr CUpti_CallbackId kKernelLaunches[] = {
    CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz};
// A stack is read until so many alike launches in a row had no new one. A pair of kernels whose sizes follow
// the data has new ones without end, so it has a limit too.
constexpr int kRepeatsOfALine = 4, kLinesOfAPair = 128;
constexpr int kLaunchesWithoutNews = 2048;
constexpr size_t kMostLines = 1 << 14;

std::atomic<int> launches_without_news{0}, pauses{0};

struct Launches {
  int pause = 0;
  CUfunction previous = nullptr;
  std::unordered_map<uint64_t, int> lines_by_pair, repeats_by_size;
  std::unordered_map<CUfunction, std::string> symbols;  // a module may be unloaded between two launches
  std::unordered_set<uint64_t> lines;
};

void on_kernel_launch(CUpti_CallbackId id, const void* data) {
  const auto& call = *static_cast<const CUpti_CallbackData*>(data);
  if (call.callbackSite != CUPTI_API_ENTER || !call.symbolName) return;
  launches_without_news.fetch_add(1, std::memory_order_relaxed);
  Launches& seen = per_thread<Launches>();
  if (seen.lines.size() == kMostLines) return;
  const core::LaunchCall launch = core::read_launch_call(id, call.functionParams);
  const CUfunction previous = std::exchange(seen.previous, launch.function);
  if (const int now = pauses; std::exchange(seen.pause, now) != now)  // the one before went unseen
    return void(seen.symbols[launch.function] = call.symbolName);
  StackKey key;
  key.add(reinterpret_cast<uintptr_t>(previous));
  key.add(reinterpret_cast<uintptr_t>(launch.function));
  int& lines = seen.lines_by_pair[key.value];
  if (lines == kLinesOfAPair) return;
  key.add(launch.blocks);
  int& repeats = seen.repeats_by_size[key.value];
  if (repeats == kRepeatsOfALine) return;
  const std::string& symbol = seen.symbols[launch.function] = call.symbolName;
  const std::string* stack = lasting_python_stack();
  key.add(reinterpret_cast<uintptr_t>(stack));
  if (!seen.lines.insert(key.value).second) return void(++repeats);
  ++lines;
  repeats = launches_without_news = 0;
  if (stack) marks::kernel_line(symbol, seen.symbols[previous], launch.blocks, stack);
}

}  // namespace

bool KernelLines::listen_if_due() {
  if (is_listening_ && launches_without_news >= kLaunchesWithoutNews) {
    pause();
    due_ns_ = os::monotonic_ns() + os::kSecond;
  }
  if (is_listening_ || os::monotonic_ns() < due_ns_ || !has_readable_python()) return true;
  is_listening_ = true;
  if (std::exchange(has_listened_, true)) ++pauses;
  launches_without_news = 0;
  return std::all_of(std::begin(kKernelLaunches), std::end(kKernelLaunches), [](auto call) {
    return cupti::listen(CUPTI_CB_DOMAIN_DRIVER_API, call, on_kernel_launch);
  });
}

void KernelLines::pause() {
  if (!std::exchange(is_listening_, false)) return;
  for (auto call : kKernelLaunches) cupti::stop_listening_to(CUPTI_CB_DOMAIN_DRIVER_API, call);
}

}  // namespace warptrace::stacks
