// The program's CUDA contexts and stream captures, which decide whether a sampled recording may detach.
#pragma once

#include <cuda.h>

#include <cstdint>

namespace warptrace::trace::contexts {

// The first is for before any context exists, and the second for after each finalizing. False if there is no
// subscriber.
bool start_watching();
bool watch_again();
// For after a time in which nothing was watched.
void forget();
bool saw_creation_of(CUcontext context);

// On the monotonic clock; 0 if there has been none.
int64_t last_created_ns();
// Whether it has ever destroyed one, or made a second on one GPU.
bool come_and_go();
// Whether an unfinished graph, or a recent node, may be of a capture that began while CUPTI was finalized.
bool may_be_capturing();

// Waits for the work that all of them have queued. False if the time runs out, or a stream is being captured.
bool await_idle(int64_t timeout_ns);

}  // namespace warptrace::trace::contexts
