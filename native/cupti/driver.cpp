#include "cupti/driver.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "cupti/functions.h"
#include "cupti/places.h"
#include "os/library.h"
#include "os/system.h"

namespace warptrace::cupti {
namespace {

constexpr std::pair<int32_t spool::Device::*, CUdevice_attribute> kAttributes[] = {
    {&spool::Device::compute_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
    {&spool::Device::compute_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
    {&spool::Device::multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
    {&spool::Device::l2_bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE},
    {&spool::Device::clock_khz, CU_DEVICE_ATTRIBUTE_CLOCK_RATE},
    {&spool::Device::warp_size, CU_DEVICE_ATTRIBUTE_WARP_SIZE},
    {&spool::Device::max_threads_per_block, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK},
    {&spool::Device::max_blocks_per_multiprocessor, CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR},
    {&spool::Device::registers_per_block, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK},
    {&spool::Device::registers_per_multiprocessor, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR},
    {&spool::Device::shared_bytes_per_block, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK},
    {&spool::Device::shared_bytes_per_block_optin, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN},
    {&spool::Device::shared_bytes_per_multiprocessor,
     CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR},
    {&spool::Device::reserved_shared_bytes_per_block, CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK},
    {&spool::Device::threads_per_multiprocessor, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR},
    {&spool::Device::memory_clock_khz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE},
    {&spool::Device::memory_bus_bits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH},
};

// Remembers the function: a look-up takes the loader's lock, which a thread of the program may hold for long.
#define WARPTRACE_CALL(name, ...)                                                                       \
  [&] {                                                                                                 \
    static std::atomic<void*> function{nullptr};                                                        \
    if (!function) function = find_driver_function(#name);                                              \
    return function && reinterpret_cast<decltype(&name)>(function.load())(__VA_ARGS__) == CUDA_SUCCESS; \
  }()

int device_count() {
  int count = 0;
  return WARPTRACE_CALL(cuDeviceGetCount, &count) ? count : 0;
}

// The thread keeps the relaxed mode, so it must be one of ours.
template <class Calls>
bool beside_captures(CUcontext context, Calls calls) {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  if (!WARPTRACE_CALL(cuThreadExchangeStreamCaptureMode, &mode) ||
      !WARPTRACE_CALL(cuCtxPushCurrent_v2, context))
    return false;
  const bool is_done = calls();
  WARPTRACE_CALL(cuCtxPopCurrent_v2, &context);
  return is_done;
}

}  // namespace

void* find_driver_function(const char* name) {
  static std::atomic<void*> driver{nullptr};
  if (!driver) driver = os::loaded_library(kDriverLibrary);
  return os::find_symbol(driver, name);
}

int driver_version() {
  int version = 0;
  return WARPTRACE_CALL(cuDriverGetVersion, &version) ? version : 0;
}

bool cuda_has_started() { return device_count() > 0; }

std::optional<std::vector<CUcontext>> list_contexts() {
  std::vector<CUcontext> contexts;
  for (int ordinal = 0, count = device_count(); ordinal < count; ++ordinal) {
    CUdevice device;
    unsigned flags;
    int is_active;
    if (!WARPTRACE_CALL(cuDeviceGet, &device, ordinal) ||
        !WARPTRACE_CALL(cuDevicePrimaryCtxGetState, device, &flags, &is_active))
      return std::nullopt;
    if (is_active && !(WARPTRACE_CALL(cuDevicePrimaryCtxRetain, &contexts.emplace_back(), device) &&
                       WARPTRACE_CALL(cuDevicePrimaryCtxRelease_v2, device)))
      return std::nullopt;
  }
  // The driver keeps one such thread for each context.
  if (os::count_threads("cuda-EvtHandlr") > static_cast<int>(contexts.size())) return std::nullopt;
  return contexts;
}

std::vector<spool::Device> describe_devices() {
  std::vector<spool::Device> devices;
  for (int ordinal = 0, count = device_count(); ordinal < count; ++ordinal) {
    CUdevice handle;
    if (!WARPTRACE_CALL(cuDeviceGet, &handle, ordinal)) continue;
    spool::Device& device = devices.emplace_back();
    device.ordinal = ordinal;
    WARPTRACE_CALL(cuDeviceGetName, device.name, sizeof device.name - 1, handle);
    WARPTRACE_CALL(cuDeviceGetUuid_v2, reinterpret_cast<CUuuid*>(device.uuid), handle);
    size_t bytes;
    device.memory_bytes = WARPTRACE_CALL(cuDeviceTotalMem_v2, &bytes, handle) ? bytes : -1;
    for (const auto& each : kAttributes) {
      int32_t& value = device.*each.first;
      if (!WARPTRACE_CALL(cuDeviceGetAttribute, &value, each.second, handle)) value = -1;
    }
  }
  return devices;
}

bool await_queued_work(CUcontext context, int64_t timeout_ns) {
  if (!WARPTRACE_CALL(cuCtxPushCurrent_v2, context)) return false;
  CUevent event = nullptr;
  const bool is_done = WARPTRACE_CALL(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING) &&
                       WARPTRACE_CALL(cuCtxRecordEvent, context, event) &&
                       os::wait_until(timeout_ns, [&] { return WARPTRACE_CALL(cuEventQuery, event); });
  if (event) WARPTRACE_CALL(cuEventDestroy_v2, event);
  WARPTRACE_CALL(cuCtxPopCurrent_v2, &context);
  return is_done;
}

std::optional<uint64_t> id_of(CUcontext context) {
  unsigned long long id;
  return WARPTRACE_CALL(cuCtxGetId, context, &id) ? std::optional<uint64_t>(id) : std::nullopt;
}

CUmodule load_empty_module(CUcontext context) {
  constexpr char kPtx[] = ".version 6.0\n.target sm_50\n.address_size 64\n.entry nothing() { ret; }\n";
  CUmodule module;
  CUfunction kernel;  // a module reaches the GPU only once it is used
  const auto load = [&] {
    return WARPTRACE_CALL(cuModuleLoadData, &module, kPtx) &&
           WARPTRACE_CALL(cuModuleGetFunction, &kernel, module, "nothing");
  };
  return beside_captures(context, load) ? module : nullptr;
}

bool unload_module(CUcontext context, CUmodule module) {
  return beside_captures(context, [&] { return WARPTRACE_CALL(cuModuleUnload, module); });
}

// Locking is the first step of a checkpoint, and the only wait of the driver's that has a timeout and is
// allowed during a capture. CUPTI hangs if it attaches under that lock.
CUresult await_all_contexts(int64_t timeout_ns) {
  static const auto lock =
      reinterpret_cast<decltype(&cuCheckpointProcessLock)>(find_driver_function("cuCheckpointProcessLock"));
  static const auto unlock = reinterpret_cast<decltype(&cuCheckpointProcessUnlock)>(
      find_driver_function("cuCheckpointProcessUnlock"));
  if (!lock || !unlock) return CUDA_ERROR_NOT_SUPPORTED;
  // A timeout of 0 would be none.
  CUcheckpointLockArgs locking{static_cast<unsigned>(std::max<int64_t>(timeout_ns / os::kMillisecond, 1))};
  CUcheckpointUnlockArgs unlocking{};
  const int pid = static_cast<int>(os::process_id());
  const CUresult result = lock(pid, &locking);
  return result == CUDA_SUCCESS ? unlock(pid, &unlocking) : result;
}

}  // namespace warptrace::cupti
