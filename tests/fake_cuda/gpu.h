// What the fake driver tells the fake CUPTI.
#pragma once

#include <cupti.h>

#include <cstdint>
#include <string>

namespace fake {

// Every call that the fake driver has.
// clang-format off
#define FAKE_DRIVER_CALLS(X) \
  X(cuCtxSetCurrent) X(cuCtxSynchronize) X(cuDeviceGet) X(cuDeviceGetAttribute) X(cuDeviceGetCount) \
  X(cuDeviceGetName) X(cuDeviceGetUuid_v2) X(cuDevicePrimaryCtxRetain) X(cuDeviceTotalMem_v2) \
  X(cuDriverGetVersion) X(cuGraphInstantiateWithFlags) X(cuGraphLaunch) X(cuLaunchKernel) \
  X(cuLaunchKernelEx) X(cuMemAlloc_v2) X(cuMemAllocHost_v2) X(cuMemFree_v2) X(cuMemGetInfo_v2) \
  X(cuMemAllocManaged) X(cuCtxCreate_v4) X(cuCtxDestroy_v2) \
  X(cuMemcpyDtoD_v2) X(cuMemcpyDtoH_v2) X(cuMemcpyHtoD_v2) X(cuMemcpyHtoDAsync_v2) X(cuMemcpyPeer) \
  X(cuMemsetD8_v2) X(cuModuleGetFunction) X(cuModuleLoadData) X(cuProfilerStart) X(cuProfilerStop) \
  X(cuStreamBeginCapture_v2) X(cuStreamCreate) X(cuStreamEndCapture) X(cuStreamSynchronize) \
  X(cuEventRecord) X(cuEventSynchronize) X(cuStreamWaitEvent) X(cuCtxWaitEvent) X(cuGraphNodeSetEnabled) \
  X(cuGraphExecUpdate_v2) X(cuMemcpyBatchAsync_v2)
// clang-format on

// The parameter of a kernel whose name starts with nccl. Each time that it runs, this gives its end.
struct Ending {
  int64_t (*end_ns)(void* argument) = nullptr;
  void* argument = nullptr;
};

struct Work {
  CUpti_ActivityKind kind;
  int64_t duration_ns = 500;
  const char* name = nullptr;
  unsigned grid[3] = {}, block[3] = {}, cluster[3] = {}, shared_bytes = 0;
  size_t bytes = 0;
  uint8_t direction = 0, src_kind = 0, dst_kind = 0, value = 0;
  bool is_async = false, is_enabled = true;
  size_t copies = 1;
  uint32_t stream = 0, graph = 0;
  uint64_t node = 0;
  int64_t start_ns = 0, end_ns = 0;
  int64_t number = 0;  // a graph's node keeps the one that it was captured with
  Ending ending;
};

class Tool {
 public:
  virtual void enter(CUpti_CallbackId call, const void* parameters) = 0;
  virtual void leave(CUpti_CallbackId call, CUresult result) = 0;
  virtual void ran(const Work& work) = 0;
  virtual void allocated(bool is_release, uint64_t address, size_t bytes, CUpti_ActivityMemoryKind kind,
                         const char* variable = nullptr) = 0;
  virtual void migrated(uint64_t address, size_t bytes) = 0;
  virtual void waited(CUpti_ActivitySynchronizationType type, uint32_t stream, int64_t start_ns) = 0;
  virtual void changed(CUcontext context, CUpti_CallbackIdResource how) = 0;
  virtual void made_node(const Work* node, const Work* original) = 0;
};

void set_tool(Tool* tool);
const char* name_of(CUfunction function);
uint32_t id_of(CUstream stream);
uint32_t id_of(CUgraphExec graph);
int device_of(CUcontext context);
int64_t queued_ns();
bool is_making_context();
bool has_started();
bool has_faulted();
bool is_forked_child();
int64_t now_ns();
// For what the real libraries would answer with a crash, a hang or wrong data.
[[noreturn]] void misuse(const char* what);

}  // namespace fake
