// The fake driver, with what counters need of it. FAKE_DRIVER_FULL leaves it little free memory.
#include <cupti.h>

#undef cuMemGetInfo
#define cuMemGetInfo plain_memory_info
#define cuLaunchKernel plain_launch
#define cuDeviceGetAttribute plain_attribute
#include "../../fake_cuda/driver.cpp"
#undef cuLaunchKernel
#undef cuDeviceGetAttribute
#include "model.h"

CUcontext fake::current_context() { return current; }

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  if (attribute == CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE) return *value = fake::kL2Bytes, CUDA_SUCCESS;
  return plain_attribute(value, attribute, device);
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                        unsigned bz, unsigned shared, CUstream stream, void** parameters, void**) {
  const cuLaunchKernel_params seen{function, gx, gy, gz, bx, by, bz, shared, stream, parameters};
  const Work work{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, 500, nullptr, {gx, gy, gz}, {bx, by, bz}};
  const auto run = [&] { return launch(function, work, stream, parameters); };
  return traced(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, kContext, run, &seen);
}

CUresult cuMemGetInfo_v2(size_t* free, size_t* total) {
  const CUresult result = plain_memory_info(free, total);
  if (getenv("FAKE_DRIVER_FULL")) *free /= 80;
  return result;
}
