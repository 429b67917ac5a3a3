// A CUDA driver with two GPUs that only keep time. Work takes its turn on its stream and is in flight until
// the clock passes its end. Kernels are known by name: spin(ns), fault() and vector_add(a, b, c, n) do what
// they say, and touch(managed) has its pages move there and back. After await_signal(), the GPU is not idle
// until signal(), though no record shows that. FAKE_DRIVER_VERSION and FAKE_DRIVER_ERROR set what it reports,
// and what cuInit returns.
#include <cudaProfiler.h>
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <numeric>
#include <thread>
#include <utility>

#include "gpu.h"

using fake::Work;

struct CUctx_st {
  int device;
};
struct CUfunc_st {
  std::string name;
};
struct CUmod_st {
  std::string ptx;
  std::map<std::string, CUfunc_st> functions;
};
struct CUgraph_st {
  uint32_t id;
  std::deque<Work> nodes;
};
struct CUgraphExec_st : CUgraph_st {
  unsigned long long flags;
};
struct CUevent_st {
  int64_t done_ns = 0;
};
struct CUstream_st {
  uint32_t id;
  int64_t busy_until_ns = 0;
  CUgraph capture = nullptr;
};

namespace {

constexpr size_t kMemoryBytes = 80ull << 30;
constexpr int kDevices = 2;

struct Allocation {
  size_t bytes;
  CUpti_ActivityMemoryKind kind;
};

std::atomic<fake::Tool*> tool{nullptr};
std::atomic<pid_t> started_in{0};
std::atomic<bool> faulted{false}, awaits_signal{false};
std::atomic<uint32_t> last_id{7};
std::mutex mutex, creation_mutex;
auto& allocations = *new std::map<uint64_t, Allocation>;
CUctx_st contexts[kDevices] = {{0}, {1}};
std::atomic<int> making_contexts{0}, captures{0};
std::atomic<bool> is_retained[kDevices];
CUstream_st default_stream{7};
int64_t busy_until_ns = 0;
thread_local CUcontext current = nullptr;
thread_local CUcontext pushed[8];
thread_local int pushes = 0;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
thread_local bool is_locked = false;  // only the thread that locked can unlock

int setting(const char* name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

enum Needs { kNothing, kStart, kContext };

template <class Body>
CUresult traced(CUpti_CallbackId id, Needs needs, Body body, const void* parameters = nullptr) {
  const bool has_started = started_in == getpid();
  fake::Tool* watcher = has_started ? tool.load() : nullptr;
  if (watcher) watcher->enter(id, parameters);
  const CUresult result = needs >= kStart && !has_started ? CUDA_ERROR_NOT_INITIALIZED
                          : needs == kContext && !current ? CUDA_ERROR_INVALID_CONTEXT
                          : needs == kContext && faulted  ? CUDA_ERROR_ILLEGAL_ADDRESS
                                                          : body();
  if (watcher) watcher->leave(id, result);
  return result;
}
#define TRACED(name, needs, ...)                             \
  return traced(CUPTI_DRIVER_TRACE_CBID_##name, needs, [&] { \
    __VA_ARGS__;                                             \
    return CUDA_SUCCESS;                                     \
  })
// For a call whose parameters, given in parentheses, a subscriber reads.
#define TRACED_WITH(name, values, ...)                    \
  const auto parameters = name##_params{UNPACKED values}; \
  return traced(                                          \
      CUPTI_DRIVER_TRACE_CBID_##name, kContext,           \
      [&] {                                               \
        __VA_ARGS__;                                      \
        return CUDA_SUCCESS;                              \
      },                                                  \
      &parameters)
#define UNPACKED(...) __VA_ARGS__

void announce(CUcontext context, CUpti_CallbackIdResource how) {
  if (fake::Tool* watcher = tool) watcher->changed(context, how);
}

CUcontext make_context(int device) {
  std::lock_guard whole(creation_mutex);
  ++making_contexts;
  for (int i = 0; i < 20; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    std::lock_guard part(mutex);
  }
  const CUcontext context = new CUctx_st{device};
  announce(context, CUPTI_CBID_RESOURCE_CONTEXT_CREATED);
  --making_contexts;
  return context;
}

void add_node(CUgraph_st& graph, const Work& work, const Work* original) {
  Work& node = graph.nodes.emplace_back(work);
  node.graph = graph.id;
  node.node = uint64_t{graph.id} << 32 | (graph.nodes.size() - 1);
  if (fake::Tool* watcher = tool) watcher->made_node(&node, original);
}

void begin_capture(CUstream_st& stream) {
  {
    std::lock_guard lock(mutex);
    stream.capture = new CUgraph_st{++last_id};
    ++captures;
  }
  announce(current, CUPTI_CBID_RESOURCE_GRAPH_CREATED);
}

void submit(Work work, CUstream given) {
  CUstream_st& stream = given ? *given : default_stream;
  if (stream.capture) return add_node(*stream.capture, work, nullptr);
  const int64_t now_ns = fake::now_ns();
  const int64_t end_ns = work.ending.end_ns ? work.ending.end_ns(work.ending.argument) : 0;
  {
    std::lock_guard lock(mutex);
    work.stream = stream.id;
    work.start_ns = std::max(end_ns ? now_ns : fake::now_ns(), stream.busy_until_ns);
    work.end_ns = stream.busy_until_ns = std::max(end_ns, work.start_ns + work.duration_ns);
    busy_until_ns = std::max(busy_until_ns, work.end_ns);
    if (work.name && strstr(work.name, "signal")) awaits_signal = !strcmp(work.name, "await_signal");
  }
  if (fake::Tool* watcher = tool) watcher->ran(work);
  if (work.name && !strcmp(work.name, "fault")) faulted = true;
}

void wait_for(const int64_t& time_ns) {
  std::unique_lock lock(mutex);
  const int64_t until_ns = time_ns;
  lock.unlock();
  while (fake::now_ns() < until_ns) std::this_thread::sleep_for(std::chrono::microseconds(20));
}

void synchronize(CUstream stream) {
  const int64_t start_ns = fake::now_ns();
  wait_for(stream ? stream->busy_until_ns : busy_until_ns);
  if (fake::Tool* watcher = tool)
    watcher->waited(stream ? CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE
                           : CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE,
                    stream ? stream->id : ~0u, start_ns);
}

void wait_for_event(CUevent event, CUstream stream) {
  const int64_t start_ns = fake::now_ns();
  if (stream) {
    std::lock_guard lock(mutex);
    stream->busy_until_ns = std::max(stream->busy_until_ns, event->done_ns);
  } else {
    wait_for(event->done_ns);
  }
  if (fake::Tool* watcher = tool)
    watcher->waited(stream ? CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_WAIT_EVENT
                           : CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE,
                    stream ? stream->id : ~0u, start_ns);
}

// A module that launches kernels is linked with the device runtime, and so has that library's variables.
CUmodule load(const char* ptx) {
  if (awaits_signal) fake::misuse("loading a module would block the launch that a kernel waits for");
  if (fake::Tool* watcher = tool; watcher && strstr(ptx, "cudaLaunchDevice"))
    watcher->allocated(false, 8, 8, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC, "cudartErrorCnpMap");
  return new CUmod_st{ptx};
}

CUresult launch(CUfunction function, Work work, CUstream stream, void** parameters) {
  if (work.block[0] * work.block[1] * work.block[2] > 1024) return CUDA_ERROR_INVALID_VALUE;
  static std::atomic<int64_t> launches{0};
  work.number = ++launches;
  work.name = function->name.c_str();
  if (function->name == "spin") work.duration_ns = *static_cast<int64_t*>(parameters[0]);
  if (parameters && function->name.rfind("nccl", 0) == 0)
    work.ending = *static_cast<fake::Ending*>(parameters[0]);
  if (function->name == "vector_add") {
    const auto vector = [&](int index) { return *static_cast<float**>(parameters[index]); };
    std::transform(vector(0), vector(0) + *static_cast<int*>(parameters[3]), vector(1), vector(2),
                   std::plus());
  }
  if (fake::Tool* watcher = tool; watcher && function->name == "touch")
    watcher->migrated(*static_cast<uint64_t*>(parameters[0]),
                      size_t{work.grid[0]} * work.block[0] * sizeof(int));
  submit(work, stream);
  return CUDA_SUCCESS;
}

uint8_t kind_of(const void* address) {
  std::lock_guard lock(mutex);
  const auto found = allocations.find(reinterpret_cast<uint64_t>(address));
  return found == allocations.end() ? CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE : found->second.kind;
}

template <class To, class From>
void copy(To to, From from, size_t bytes, CUpti_ActivityMemcpyKind direction, CUstream async_on = nullptr) {
  if (!bytes) return;
  memcpy((void*)to, (const void*)from, bytes);
  Work work{direction == CUPTI_ACTIVITY_MEMCPY_KIND_PTOP ? CUPTI_ACTIVITY_KIND_MEMCPY2
                                                         : CUPTI_ACTIVITY_KIND_MEMCPY};
  work.bytes = bytes;
  work.direction = direction;
  work.src_kind = kind_of((const void*)from);
  work.dst_kind = kind_of((void*)to);
  work.is_async = async_on;
  submit(work, async_on);
  if (!async_on) wait_for(default_stream.busy_until_ns);
}

CUresult allocate(void* result, size_t bytes, CUpti_ActivityMemoryKind kind) {
  if (bytes > kMemoryBytes) return CUDA_ERROR_OUT_OF_MEMORY;
  const auto address = reinterpret_cast<uint64_t>(calloc(bytes, 1));
  memcpy(result, &address, sizeof address);
  {
    std::lock_guard lock(mutex);
    allocations[address] = {bytes, kind};
  }
  if (fake::Tool* watcher = tool) watcher->allocated(false, address, bytes, kind);
  return CUDA_SUCCESS;
}

CUresult release(uint64_t address) {
  std::unique_lock lock(mutex);
  const auto entry = allocations.extract(address);
  lock.unlock();
  if (!entry) return CUDA_ERROR_INVALID_VALUE;
  if (fake::Tool* watcher = tool)
    watcher->allocated(true, address, entry.mapped().bytes, entry.mapped().kind);
  free(reinterpret_cast<void*>(address));
  return CUDA_SUCCESS;
}

// An H100's.
CUresult attribute_of(CUdevice_attribute attribute, int* value) {
  static const auto& values = *new std::map<CUdevice_attribute, int>{
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 132},
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, 32},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, 65536},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, 65536},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 49152},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 232448},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 233472},
      {CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK, 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048}};
  if (!values.count(attribute)) return CUDA_ERROR_INVALID_VALUE;
  *value = values.at(attribute);
  return CUDA_SUCCESS;
}

}  // namespace

void fake::set_tool(Tool* value) { tool = value; }
const char* fake::name_of(CUfunction function) { return function ? function->name.c_str() : nullptr; }
uint32_t fake::id_of(CUstream stream) { return (stream ? *stream : default_stream).id; }
uint32_t fake::id_of(CUgraphExec graph) { return graph->id; }
int fake::device_of(CUcontext context) { return context->device; }
int64_t fake::queued_ns() {
  std::lock_guard lock(mutex);
  return awaits_signal ? 40'000'000'000 : busy_until_ns - now_ns();
}
bool fake::is_making_context() { return making_contexts; }
bool fake::has_started() { return started_in; }
bool fake::has_faulted() { return faulted; }
bool fake::is_forked_child() { return started_in && started_in != getpid(); }
int64_t fake::now_ns() {
  static const int lead_ns = setting("FAKE_CLOCK_LEAD_NS", 0);
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1) + lead_ns;
}
void fake::misuse(const char* what) {
  fprintf(stderr, "fake CUDA: %s\n", what);
  abort();
}

CUresult cuInit(unsigned) {
  if (fake::is_forked_child()) return CUDA_ERROR_NOT_INITIALIZED;
  if (const int error = setting("FAKE_DRIVER_ERROR", 0)) return static_cast<CUresult>(error);
  static std::once_flag once;
  std::call_once(once, [] {
    const char* path = getenv("CUDA_INJECTION64_PATH");
    if (void* library = path ? dlopen(path, RTLD_NOW) : nullptr) {
      reinterpret_cast<int (*)()>(dlsym(library, "InitializeInjection"))();
    }
    started_in = getpid();
  });
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  TRACED(cuDriverGetVersion, kNothing, *version = setting("FAKE_DRIVER_VERSION", 13000));
}
CUresult cuDeviceGetCount(int* count) { TRACED(cuDeviceGetCount, kStart, *count = kDevices); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { TRACED(cuDeviceGet, kStart, *device = ordinal); }
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  TRACED(cuDeviceGetName, kStart, snprintf(name, size, "Fake GPU"));
}
CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  TRACED(cuDeviceGetUuid_v2, kStart, memset(uuid, 0xa0 + device, sizeof *uuid));
}
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) {
  TRACED(cuDeviceTotalMem_v2, kStart, *bytes = kMemoryBytes);
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  TRACED(cuDeviceGetAttribute, kStart, return attribute_of(attribute, value));
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  TRACED(cuDevicePrimaryCtxRetain, kStart, *context = &contexts[device];
         if (!is_retained[device].exchange(true)) announce(*context, CUPTI_CBID_RESOURCE_CONTEXT_CREATED));
}
CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* is_active) {
  return *flags = 0, *is_active = is_retained[device], CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
// It refuses for good once CUPTI has attached. Where the real one would wait in vain, this one gives up at
// once.
CUresult cuCheckpointProcessLock(int pid, CUcheckpointLockArgs* how) {
  if (pid != getpid() || !how->timeoutMs || is_locked) fake::misuse("this lock could last for ever");
  if (tool || setting("FAKE_DRIVER_VERSION", 13000) < 12080) return CUDA_ERROR_NOT_SUPPORTED;
  if (making_contexts || fake::queued_ns() > how->timeoutMs * 1'000'000ll) return CUDA_ERROR_NOT_READY;
  wait_for(busy_until_ns);
  return is_locked = true, CUDA_SUCCESS;
}
CUresult cuCheckpointProcessUnlock(int, CUcheckpointUnlockArgs*) {
  return std::exchange(is_locked, false) ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuCtxCreate(CUcontext* context, CUctxCreateParams*, unsigned, CUdevice device) {
  TRACED(cuCtxCreate_v4, kStart, current = *context = make_context(device));
}
CUresult cuCtxDestroy(CUcontext context) {
  TRACED(cuCtxDestroy_v2, kStart, announce(context, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
         delete context; current = nullptr);
}
CUresult cuCtxGetCurrent(CUcontext* context) { return *context = current, CUDA_SUCCESS; }
CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return *id = reinterpret_cast<uintptr_t>(context), CUDA_SUCCESS;
}
CUresult cuCtxPushCurrent(CUcontext context) {
  return pushed[pushes++] = current, current = context, CUDA_SUCCESS;
}
CUresult cuCtxPopCurrent(CUcontext* context) {
  if (!pushes) fake::misuse("the program's own context was popped");
  return *context = current, current = pushed[--pushes], CUDA_SUCCESS;
}
CUresult cuCtxSetCurrent(CUcontext context) { TRACED(cuCtxSetCurrent, kStart, current = context); }
CUresult cuCtxSynchronize() { TRACED(cuCtxSynchronize, kContext, synchronize(nullptr)); }
CUresult cuProfilerStart() { TRACED(cuProfilerStart, kContext); }
CUresult cuProfilerStop() { TRACED(cuProfilerStop, kContext); }

CUresult cuModuleLoadData(CUmodule* module, const void* ptx) {
  TRACED(cuModuleLoadData, kContext, *module = load(static_cast<const char*>(ptx)));
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  const bool is_there = module->ptx.find(".entry " + std::string(name) + "(") != std::string::npos;
  TRACED(cuModuleGetFunction, kContext, if (!is_there) return CUDA_ERROR_NOT_FOUND;
         std::lock_guard lock(mutex);
         *function = &(module->functions.emplace(name, CUfunc_st{name}).first->second));
}
CUresult cuModuleUnload(CUmodule module) {
  if (captures && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED) fake::misuse("unloading spoils a capture");
  TRACED(cuModuleUnload, kContext,
         while (fake::queued_ns() > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
         delete module);
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return std::swap(*mode, capture_mode), CUDA_SUCCESS;
}
CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                        unsigned bz, unsigned shared, CUstream stream, void** arguments, void**) {
  const Work work{
      CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, 500, nullptr, {gx, gy, gz}, {bx, by, bz}, {}, shared};
  TRACED_WITH(cuLaunchKernel, (function, gx, gy, gz, bx, by, bz, shared, stream, arguments),
              return launch(function, work, stream, arguments));
}
CUresult cuLaunchKernelEx(const CUlaunchConfig* how, CUfunction function, void** arguments, void**) {
  Work work{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
            500,
            nullptr,
            {how->gridDimX, how->gridDimY, how->gridDimZ},
            {how->blockDimX, how->blockDimY, how->blockDimZ},
            {},
            how->sharedMemBytes};
  if (how->numAttrs) memcpy(work.cluster, &how->attrs->value.clusterDim, sizeof work.cluster);
  TRACED_WITH(cuLaunchKernelEx, (how, function, arguments),
              return launch(function, work, how->hStream, arguments));
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  TRACED(cuMemAlloc_v2, kContext, return allocate(address, bytes, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE));
}
CUresult cuMemAllocHost(void** address, size_t bytes) {
  TRACED(cuMemAllocHost_v2, kContext, return allocate(address, bytes, CUPTI_ACTIVITY_MEMORY_KIND_PINNED));
}
CUresult cuMemAllocManaged(CUdeviceptr* address, size_t bytes, unsigned) {
  TRACED(cuMemAllocManaged, kContext, return allocate(address, bytes, CUPTI_ACTIVITY_MEMORY_KIND_MANAGED));
}
CUresult cuMemFree(CUdeviceptr address) { TRACED(cuMemFree_v2, kContext, return release(address)); }
CUresult cuMemGetInfo(size_t* free, size_t* total) {
  TRACED(cuMemGetInfo_v2, kContext, *free = *total = kMemoryBytes);
}
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  TRACED(cuMemcpyHtoD_v2, kContext, copy(to, from, bytes, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD));
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  TRACED(cuMemcpyHtoDAsync_v2, kContext, copy(to, from, bytes, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, stream));
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  TRACED(cuMemcpyDtoH_v2, kContext, copy(to, from, bytes, CUPTI_ACTIVITY_MEMCPY_KIND_DTOH));
}
CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  TRACED(cuMemcpyDtoD_v2, kContext, copy(to, from, bytes, CUPTI_ACTIVITY_MEMCPY_KIND_DTOD));
}
CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext, CUdeviceptr from, CUcontext, size_t bytes) {
  TRACED(cuMemcpyPeer, kContext, copy(to, from, bytes, CUPTI_ACTIVITY_MEMCPY_KIND_PTOP));
}
CUresult cuMemcpyBatchAsync(CUdeviceptr*, CUdeviceptr*, size_t* sizes, size_t count, CUmemcpyAttributes*,
                            size_t*, size_t, CUstream stream) {
  Work work{CUPTI_ACTIVITY_KIND_MEMCPY};
  work.bytes = std::accumulate(sizes, sizes + count, size_t{0});
  work.copies = count;
  work.direction = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD;
  TRACED(cuMemcpyBatchAsync_v2, kContext, submit(work, stream));
}
CUresult cuMemsetD8(CUdeviceptr, unsigned char value, size_t bytes) {
  Work work{CUPTI_ACTIVITY_KIND_MEMSET};
  work.bytes = bytes;
  work.value = value;
  TRACED(cuMemsetD8_v2, kContext, submit(work, nullptr));
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  TRACED(cuStreamCreate, kContext, *stream = new CUstream_st{++last_id});
}
CUresult cuStreamSynchronize(CUstream stream) {
  TRACED_WITH(cuStreamSynchronize, (stream), synchronize(stream));
}
CUresult cuEventCreate(CUevent* event, unsigned) { return *event = new CUevent_st, CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent event, CUstream stream) {
  TRACED_WITH(cuEventRecord, (event, stream), std::lock_guard lock(mutex);
              event->done_ns = stream->busy_until_ns);
}
CUresult cuCtxRecordEvent(CUcontext, CUevent event) {
  if (captures) fake::misuse("recording a context's event spoils its captures");
  return event->done_ns = fake::now_ns() + fake::queued_ns(), CUDA_SUCCESS;
}
CUresult cuEventQuery(CUevent event) {
  return event->done_ns > fake::now_ns() ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}
CUresult cuEventDestroy(CUevent event) { return delete event, CUDA_SUCCESS; }
CUresult cuEventSynchronize(CUevent event) {
  TRACED_WITH(cuEventSynchronize, (event), wait_for_event(event, nullptr));
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  TRACED_WITH(cuStreamWaitEvent, (stream, event, flags), wait_for_event(event, stream));
}
CUresult cuCtxWaitEvent(CUcontext context, CUevent event) { TRACED_WITH(cuCtxWaitEvent, (context, event), ); }
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  TRACED(cuStreamBeginCapture_v2, kContext, begin_capture(*stream));
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  TRACED(cuStreamEndCapture, kContext, *graph = stream->capture; stream->capture = nullptr; --captures);
}
CUresult cuGraphInstantiate(CUgraphExec* instance, CUgraph graph, unsigned long long flags) {
  TRACED_WITH(cuGraphInstantiateWithFlags, (instance, graph, flags),
              *instance = new CUgraphExec_st{{++last_id}, flags};
              announce(current, CUPTI_CBID_RESOURCE_GRAPH_CREATED);
              for (const Work& node : graph->nodes) add_node(**instance, node, &node);
              announce(current, CUPTI_CBID_RESOURCE_GRAPHEXEC_CREATED));
}
CUresult cuGraphExecUpdate(CUgraphExec instance, CUgraph graph, CUgraphExecUpdateResultInfo* result) {
  TRACED_WITH(
      cuGraphExecUpdate_v2, (instance, graph, result),
      if (graph->nodes.size() != instance->nodes.size()) return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
      for (size_t i = 0; i < graph->nodes.size(); ++i) instance->nodes[i].ending = graph->nodes[i].ending);
}
CUresult cuGraphNodeSetEnabled(CUgraphExec instance, CUgraphNode node, unsigned is_enabled) {
  const auto place = static_cast<uint32_t>(reinterpret_cast<Work*>(node)->node);
  TRACED_WITH(cuGraphNodeSetEnabled, (instance, node, is_enabled),
              instance->nodes.at(place).is_enabled = is_enabled);
}
CUresult cuGraphLaunch(CUgraphExec instance, CUstream stream) {
  TRACED_WITH(cuGraphLaunch, (instance, stream),
              for (const Work& node : instance->nodes) if (node.is_enabled) submit(node, stream));
}

// Subscribers ask these from their callbacks, where calls are not traced. A graph here is a chain.
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  *status = stream->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}
CUresult cuGraphExecGetFlags(CUgraphExec instance, cuuint64_t* flags) {
  return *flags = instance->flags, CUDA_SUCCESS;
}
CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  if (nodes && !*count) return CUDA_ERROR_INVALID_VALUE;
  *count = nodes ? std::min(*count, graph->nodes.size()) : graph->nodes.size();
  for (size_t i = 0; nodes && i < *count; ++i) nodes[i] = reinterpret_cast<CUgraphNode>(&graph->nodes[i]);
  return CUDA_SUCCESS;
}
CUresult cuGraphGetEdges(CUgraph graph, CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData*, size_t* count) {
  *count = std::max<size_t>(graph->nodes.size(), 1) - 1;
  for (size_t i = 0; from && i < *count; ++i) {
    from[i] = reinterpret_cast<CUgraphNode>(&graph->nodes[i]);
    to[i] = reinterpret_cast<CUgraphNode>(&graph->nodes[i + 1]);
  }
  return CUDA_SUCCESS;
}
CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  const CUpti_ActivityKind kind = reinterpret_cast<Work*>(node)->kind;
  *type = kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL ? CU_GRAPH_NODE_TYPE_KERNEL
          : kind == CUPTI_ACTIVITY_KIND_MEMSET          ? CU_GRAPH_NODE_TYPE_MEMSET
                                                        : CU_GRAPH_NODE_TYPE_MEMCPY;
  return CUDA_SUCCESS;
}
