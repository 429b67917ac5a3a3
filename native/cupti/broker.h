// Owns CUPTI's one subscriber, and shares it with the program's own client. Call from one thread at a time:
// the one that attaches CUPTI, then the recorder's own. The client's functions are for any thread.
#pragma once

#include "cupti/library.h"

namespace warptrace::cupti {

// Runs on the program's thread, inside its CUDA call. It must not call the CUDA runtime.
using Listener = void (*)(CUpti_CallbackId id, const void* data);

// The calling thread's CUDA calls are ours: they pass the gate, and no listener or client hears of them.
void mark_own_thread();
bool is_own_thread();

// Call before tracing is first turned on. A process's first cuptiSubscribe announces its table of callbacks
// before it has made it, which crashes any thread that is in a traced call (seen with 13.0). So that one is
// made here, and given back at once.
void prepare_to_listen();
// Finds out by trying. False if another tool holds the subscriber.
bool may_subscribe();
// Whether CUPTI is known to be attached, as it is from any subscribing until it is finalized.
bool is_attached();

// False if another tool holds the subscriber. Each caller has its own fallback.
bool listen(CUpti_CallbackDomain domain, CUpti_CallbackId id, Listener listener);
// Until the next `listen`, unless someone else needs the callback. Only for a call that is being traced, so
// that its hook stays.
void stop_listening_to(CUpti_CallbackDomain domain, CUpti_CallbackId id);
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

constexpr CUpti_CallbackId kEveryCallback = ~0u;

// For the program's client, as cuptiSubscribe and its kin. While it is subscribed, `finalize` fails.
CUptiResult subscribe_client(CUpti_SubscriberHandle& handle, CUpti_CallbackFunc callback, void* data);
bool is_client(CUpti_SubscriberHandle handle);
bool has_client();
CUptiResult enable_for_client(bool is_on, CUpti_CallbackDomain domain, CUpti_CallbackId id);
void unsubscribe_client();
// After the client has finalized CUPTI.
void forget_subscriber();

}  // namespace warptrace::cupti
