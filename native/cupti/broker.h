// Owns CUPTI's one subscriber. While we hold it torch.profiler gets no GPU events, so plain tracing leaves
// it free. Call from one thread at a time: the one that attaches CUPTI, then the recorder's own.
#pragma once

#include "cupti/library.h"

namespace warptrace::cupti {

// Runs on the program's thread, inside its CUDA call. It must not call the CUDA runtime.
using Listener = void (*)(CUpti_CallbackId id, const void* data);

// Call before tracing is first turned on. A process's first cuptiSubscribe announces its table of callbacks
// before it has made it, which crashes any thread that is in a traced call (seen with 13.0). So that one is
// made here, and given back at once.
void prepare_to_listen();

// False if another tool holds the subscriber. Each caller has its own fallback.
bool listen(CUpti_CallbackDomain domain, CUpti_CallbackId id, Listener listener);
// CUPTI's hooks on the watched calls stay, unless no other thread has made a call since the watch began.
void stop_listening();

// Sends every call of the program through the gate, until CUPTI is finalized or nothing is listened to.
// False if another tool holds the subscriber.
bool watch_calls();
bool is_watching_calls();

// Takes CUPTI off the process, without which a program keeps most of the cost of tracing. Even from the exit
// of a driver call, as its manual prescribes, that is safe only while no other thread uses CUDA: one that
// launches a graph faults the GPU (seen with 13.0 and 13.5). So it needs the watch, and fails if a call is in
// progress. Listeners must then ask again.
bool finalize();

}  // namespace warptrace::cupti
