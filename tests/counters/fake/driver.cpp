// The fake driver, with what counters need of it. FAKE_DRIVER_FULL leaves it little free memory.
#include <cupti.h>

#undef cuMemGetInfo
#define cuMemGetInfo plain_memory_info
#define cuDeviceGetAttribute plain_attribute
#include "../../fake_cuda/driver.cpp"
#undef cuDeviceGetAttribute
#include "model.h"

CUcontext fake::current_context() { return current; }

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  if (attribute == CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE) return *value = fake::kL2Bytes, CUDA_SUCCESS;
  return plain_attribute(value, attribute, device);
}

CUresult cuMemGetInfo_v2(size_t* free, size_t* total) {
  const CUresult result = plain_memory_info(free, total);
  if (getenv("FAKE_DRIVER_FULL")) *free /= 80;
  return result;
}
