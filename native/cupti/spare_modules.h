// A wait for the GPU that spoils no stream capture and blocks no other thread. The driver has one only in the
// unloading of a module, so each context keeps an empty one. Call from one thread at a time.
#pragma once

#include <cuda.h>

#include <cstdint>

namespace warptrace::cupti::spare_modules {

// Loading waits too, and blocks the other threads meanwhile. So call it only while the GPU is kept idle.
void load();
// Uses the context's module up, and fails if it has none. If the time runs out, a thread goes on waiting.
bool await_idle(CUcontext context, int64_t timeout_ns);

}  // namespace warptrace::cupti::spare_modules
