#include "trace/contexts.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

#include "core/launch_calls.h"
#include "cupti/broker.h"
#include "cupti/driver.h"
#include "cupti/gate.h"
#include "os/system.h"

namespace warptrace::trace::contexts {
namespace {

constexpr CUpti_CallbackId kCreationCalls[] = {
    CUPTI_DRIVER_TRACE_CBID_cuCtxCreate_v2, CUPTI_DRIVER_TRACE_CBID_cuCtxCreate_v3,
    CUPTI_DRIVER_TRACE_CBID_cuCtxCreate_v4, CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxRetain,
    CUPTI_DRIVER_TRACE_CBID_cuGreenCtxCreate};

// Never destroyed: the program's threads may use CUDA while it exits.
struct Known {
  std::mutex mutex;
  std::map<uint32_t, CUcontext> by_device;
};
Known& known = *new Known;
std::atomic<int64_t> created_ns{0}, stray_node_ns{0};
std::atomic<bool> have_come_and_gone{false}, may_have_missed_capture{false}, has_stray_graph{false};

// It can outlast a window, whose watch on calls would then miss it.
void on_creation_call(CUpti_CallbackId, const void* data) {
  static_cast<const CUpti_CallbackData*>(data)->callbackSite == CUPTI_API_ENTER ? cupti::long_call_began()
                                                                                : cupti::long_call_ended();
}

void on_context(CUpti_CallbackId event, const void* data) {
  const CUcontext context = static_cast<const CUpti_ResourceData*>(data)->context;
  uint32_t device = 0;
  const bool is_new = event == CUPTI_CBID_RESOURCE_CONTEXT_CREATED &&
                      cupti::library().cuptiGetDeviceId(context, &device) == CUPTI_SUCCESS;
  std::lock_guard lock(known.mutex);
  if (!is_new || known.by_device.try_emplace(device, context).first->second != context) {
    have_come_and_gone = true;
  } else {
    created_ns = os::monotonic_ns();
  }
}

void on_capture_beginning(CUpti_CallbackId, const void* data) {
  const auto& call = *static_cast<const CUpti_CallbackData*>(data);
  std::lock_guard lock(known.mutex);
  if (call.callbackSite == CUPTI_API_ENTER) return cupti::long_call_began();
  if (*static_cast<CUresult*>(call.functionReturnValue) != CUDA_SUCCESS) cupti::long_call_ended();
}

void on_capture_end(CUpti_CallbackId, const void* data) {
  const auto& call = *static_cast<const CUpti_CallbackData*>(data);
  may_have_missed_capture = has_stray_graph = false;
  // These two mean that no capture has ended.
  const auto is_refused = [](CUresult result) {
    return result == CUDA_ERROR_ILLEGAL_STATE || result == CUDA_ERROR_STREAM_CAPTURE_UNMATCHED;
  };
  if (call.callbackSite == CUPTI_API_EXIT && !is_refused(*static_cast<CUresult*>(call.functionReturnValue)))
    cupti::long_call_ended();
}

bool may_be_of_missed_capture() { return may_have_missed_capture && !cupti::is_long_call_open(); }

void on_graph_node(CUpti_CallbackId, const void*) {
  if (may_be_of_missed_capture()) stray_node_ns = os::monotonic_ns();
}

// A capture that begins while CUPTI is away waits at the driver's lock, and makes its graph once we are back.
// A graph that the program builds by itself is cleared when it is instantiated or destroyed.
void on_graph(CUpti_CallbackId event, const void*) {
  if (event != CUPTI_CBID_RESOURCE_GRAPH_CREATED) {
    has_stray_graph = false;
  } else if (may_be_of_missed_capture()) {
    has_stray_graph = true;
  }
}

}  // namespace

bool start_watching() {
  // A driver refuses the calls that it is too old to have.
  for (auto call : kCreationCalls) cupti::listen(CUPTI_CB_DOMAIN_DRIVER_API, call, on_creation_call);
  for (auto call : core::kCaptureBeginnings)
    cupti::listen(CUPTI_CB_DOMAIN_DRIVER_API, call, on_capture_beginning);
  for (auto call : core::kCaptureEnds) cupti::listen(CUPTI_CB_DOMAIN_DRIVER_API, call, on_capture_end);
  return cupti::listen(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, on_graph_node) &&
         cupti::listen(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_GRAPH_CREATED, on_graph) &&
         cupti::listen(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_GRAPHEXEC_CREATED, on_graph) &&
         cupti::listen(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_GRAPH_DESTROY_STARTING, on_graph) &&
         cupti::listen(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED, on_context) &&
         cupti::listen(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, on_context);
}

bool watch_again() {
  may_have_missed_capture = true;
  has_stray_graph = false;
  return start_watching();
}

void forget() {
  std::lock_guard lock(known.mutex);
  known.by_device.clear();
}

bool saw_creation_of(CUcontext context) {
  std::lock_guard lock(known.mutex);
  return std::any_of(known.by_device.begin(), known.by_device.end(),
                     [&](const auto& each) { return each.second == context; });
}

int64_t last_created_ns() { return created_ns; }

bool come_and_go() { return have_come_and_gone; }

bool may_be_capturing() {
  return has_stray_graph || (stray_node_ns && os::monotonic_ns() - stray_node_ns < os::kSecond);
}

bool await_idle(int64_t timeout_ns) {
  // Meanwhile no capture begins, which this would spoil, and no context ends.
  std::lock_guard lock(known.mutex);
  if (cupti::is_long_call_open() || have_come_and_gone) return false;
  const int64_t deadline_ns = os::monotonic_ns() + timeout_ns;
  return std::all_of(known.by_device.begin(), known.by_device.end(), [&](const auto& each) {
    return cupti::await_queued_work(each.second, deadline_ns - os::monotonic_ns());
  });
}

}  // namespace warptrace::trace::contexts
