#include "core/launch_calls.h"

namespace warptrace::core {

// Each _ptsz call has the parameters of its twin, with another meaning for the null stream.
LaunchCall read_launch_call(CUpti_CallbackId id, const void* params) {
  const auto per_thread = [&](CUpti_CallbackId twin) {
    LaunchCall call = read_launch_call(twin, params);
    if (!call.stream) call.stream = CU_STREAM_PER_THREAD;
    return call;
  };
  const auto of_kernel = [](const auto* launch, const auto* how) {
    if (!how) return LaunchCall{};
    return LaunchCall{how->hStream, nullptr, launch->f,
                      int64_t{how->gridDimX} * how->gridDimY * how->gridDimZ};
  };
  switch (id) {
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel: {
      const auto* launch = static_cast<const cuLaunchKernel_params*>(params);
      return of_kernel(launch, launch);
    }
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx: {
      const auto* launch = static_cast<const cuLaunchKernelEx_params*>(params);
      return of_kernel(launch, launch->config);
    }
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel: {
      const auto* launch = static_cast<const cuLaunchCooperativeKernel_params*>(params);
      return of_kernel(launch, launch);
    }
    case CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch: {
      const auto* launch = static_cast<const cuGraphLaunch_params*>(params);
      return {launch->hStream, launch->hGraph};
    }
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz:
      return per_thread(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel);
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz:
      return per_thread(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx);
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz:
      return per_thread(CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel);
    default:
      return per_thread(CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch);
  }
}

}  // namespace warptrace::core
