// The driver's calls that launch work. The runtime's all go through them.
#pragma once

#include <cupti.h>

#include <cstdint>

namespace warptrace::core {

constexpr CUpti_CallbackId kLaunchCalls[] = {CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel,
                                             CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz,
                                             CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx,
                                             CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz,
                                             CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel,
                                             CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz,
                                             CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch,
                                             CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch_ptsz};
constexpr CUpti_CallbackId kCaptureBeginnings[] = {CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2,
                                                   CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2_ptsz,
                                                   CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCaptureToGraph,
                                                   CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCaptureToGraph_ptsz};
constexpr CUpti_CallbackId kCaptureEnds[] = {CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture,
                                             CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture_ptsz};

struct LaunchCall {
  CUstream stream;
  CUgraphExec graph;  // null for a kernel
  CUfunction function;
  int64_t blocks;
};

LaunchCall read_launch_call(CUpti_CallbackId id, const void* params);

}  // namespace warptrace::core
