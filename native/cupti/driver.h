// The few things that we ask of the CUDA driver. None of them loads it or starts it.
#pragma once

#include <cuda.h>

#include <optional>
#include <vector>

#include "spool/format.h"

namespace warptrace::cupti {

// As 13000 for 13.0; 0 if the program has not loaded the driver. This call is also the canary.
int driver_version();
bool cuda_has_started();
// Nothing if the program has a context that is not a primary one, since those cannot be listed. None may be
// made or destroyed while the list is in use.
std::optional<std::vector<CUcontext>> list_contexts();
std::vector<spool::Device> describe_devices();
// Polls, so it holds none of the driver's locks meanwhile. It spoils any stream capture in the context.
bool await_queued_work(CUcontext context, int64_t timeout_ns);
std::optional<uint64_t> id_of(CUcontext context);
// Both wait for the context's work, with no timeout, and spoil no capture. Null or false if they fail.
CUmodule load_empty_module(CUcontext context);
bool unload_module(CUcontext context, CUmodule module);
// Waits for every context, also one that is being made. It spoils no capture, and blocks the other
// threads' calls meanwhile. CUDA_ERROR_NOT_SUPPORTED before CUDA 12.8, and for good once CUPTI has attached.
CUresult await_all_contexts(int64_t timeout_ns);

}  // namespace warptrace::cupti
