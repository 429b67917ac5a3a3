// A CUPTI for the fake driver. FAKE_VERSION, at build time, decides which functions it has. At run time
// FAKE_CUPTI_ERROR makes it refuse, FAKE_CUPTI_SILENT makes it record nothing, FAKE_CUPTI_LOSE=N makes it
// lose every Nth kernel without a word, FAKE_CUPTI_NO_LAUNCH_CALLS leaves those out, and
// FAKE_CUPTI_CORRELATION sets its first id. FAKE_CUPTI_NO_PAGES makes it lack unified memory.
// FAKE_CUPTI_SLOW_EXIT=N holds a
// thread for N ms between its call's record and the callback at its exit.
#include <sys/syscall.h>
#include <unistd.h>

#include <map>
#include <shared_mutex>
#include <utility>

#include "buffers.h"

namespace {

using fake::misuse;
using fake::Work;

constexpr size_t kIds = 1024;

uint32_t setting(const char* name) { return getenv(name) ? strtoul(getenv(name), nullptr, 10) : 0; }

struct Call {
  uint32_t correlation;
  int64_t start_ns;
  bool is_recorded, is_leaving, is_hooked;
  CUpti_ActivityGraphTrace2 graph;
  const void* parameters;
  int attachment;
};
thread_local Call call;
// After it has missed the end of a call, CUPTI gives that thread's calls no times until it is finalized.
thread_local int missed_an_end_in = 0;

class Cupti : public fake::Tool {
 public:
  fake::Buffers buffers;
  std::atomic<bool> kinds[CUPTI_ACTIVITY_KIND_COUNT] = {}, recorded_calls[kIds] = {};
  std::atomic<bool> callbacks[CUPTI_CB_DOMAIN_SIZE][kIds] = {};
  std::atomic<CUpti_CallbackFunc> subscriber{nullptr};
  std::atomic<void*> subscriber_data{nullptr};
  std::atomic<bool> has_system_thread_ids{false}, chose_a_call_in_time{false}, counts_pages{false};
  std::atomic<bool> has_had_subscriber{false}, has_traced{false};
  std::atomic<int> times_finalized{0};

  // Each enabling counts, and so does each disabling, whatever the state was.
  void hook(CUpti_CallbackId id, bool is_on) { hooks_[id] += is_on ? 1 : hooks_[id] ? -1 : 0; }

  void enter(CUpti_CallbackId id, const void* parameters) override {
    uint32_t correlation = ++correlation_;
    if (!correlation) correlation = ++correlation_;
    call = {correlation, fake::now_ns(),
            recorded_calls[id] && (kinds[CUPTI_ACTIVITY_KIND_DRIVER] || chose_a_call_in_time) &&
                !(omits_launch_calls_ && id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel)};
    call.parameters = parameters;
    call.is_hooked = hooks_[id];
    call.attachment = attachment_;
    if (id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel) caller_ = std::this_thread::get_id();
    ++entering_;
    notify_of_call(id, CUPTI_API_ENTER);
    --entering_;
    if (id != CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch) return;
    ++launching_graphs_;
    if (is_finalizing_ && graphs_end_ns_)
      misuse("a traced graph that is launched during cuptiFinalize faults the GPU");
  }

  void leave(CUpti_CallbackId id, CUresult result) override {
    if (call.graph.graphId) add(call.graph, &call.graph.start);
    if (call.is_hooked && !hooks_[id]) missed_an_end_in = call.attachment;
    if (call.is_recorded) {
      auto record = timed<CUpti_ActivityAPI>(CUPTI_ACTIVITY_KIND_DRIVER, buffers.on_clock(call.start_ns),
                                             buffers.on_clock(fake::now_ns()));
      if (missed_an_end_in == attachment_) record.start = record.end = 0;
      record.cbid = id;
      thread_local const uint32_t system_id = syscall(SYS_gettid);
      record.threadId = has_system_thread_ids ? system_id : pthread_self();
      record.returnValue = result;
      add(record);
    }
    launching_graphs_ -= id == CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch;
    if (exit_delay_ms_ && call.is_hooked) usleep(exit_delay_ms_ * 1000);
    call.is_leaving = true;
    notify_of_call(id, CUPTI_API_EXIT, &result);
    call.is_leaving = false;
  }

  void ran(const Work& work) override {
    if (work.graph) {
      std::lock_guard lock(names_mutex_);
      const auto known = is_last_launch_traced_.find(work.graph);
      if (kinds[work.kind] || known != is_last_launch_traced_.end())
        is_last_launch_traced_[work.graph] = kinds[work.kind];
    }
    if (work.graph && (graphs_end_ns_ || kinds[work.kind]))
      graphs_end_ns_ = std::max<int64_t>(graphs_end_ns_, work.end_ns);
    if (work.graph && kinds[CUPTI_ACTIVITY_KIND_GRAPH_TRACE]) {
      const int64_t start_ns = call.graph.graphId ? call.graph.start : work.start_ns;
      call.graph = on_gpu<CUpti_ActivityGraphTrace2>(work);
      call.graph.kind = CUPTI_ACTIVITY_KIND_GRAPH_TRACE;
      call.graph.start = start_ns;
    } else if (!kinds[work.kind]) {
      return;
    } else if (work.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
      if (!lose_every_ || ++kernels_ % lose_every_) add_kernel(work);
    } else if (work.kind == CUPTI_ACTIVITY_KIND_MEMSET) {
      auto record = on_gpu<CUpti_ActivityMemset4>(work);
      record.bytes = work.bytes;
      record.value = work.value;
      record.memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
      add(record, &record.start);
    } else if (work.kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
      auto record = copy<CUpti_ActivityMemcpy6>(work);
      record.copyCount = FAKE_VERSION >= 26 ? work.copies : 0xbad;  // before that, it is the next record
      add(record, &record.start);
    } else {
      auto record = copy<CUpti_ActivityMemcpyPtoP4>(work);
      record.dstDeviceId = record.srcContextId = 1;
      record.dstContextId = 2;
      add(record, &record.start);
    }
  }

  void allocated(bool is_release, uint64_t address, size_t bytes, CUpti_ActivityMemoryKind kind,
                 const char* variable) override {
    if (!kinds[CUPTI_ACTIVITY_KIND_MEMORY2]) return;
    CUpti_ActivityMemory4 record{CUPTI_ACTIVITY_KIND_MEMORY2};
    record.memoryOperationType = is_release ? CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE
                                            : CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION;
    record.memoryKind = kind;
    record.correlationId = call.correlation;
    record.name = variable;
    record.address = address;
    record.bytes = bytes;
    record.timestamp = fake::now_ns();
    add(record);
  }

  void migrated(uint64_t address, size_t bytes) override {
    if (!kinds[CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER]) return;
    const auto count = [&](CUpti_ActivityUnifiedMemoryCounterKind kind, uint64_t value, uint32_t flags,
                           int64_t ns) {
      CUpti_ActivityUnifiedMemoryCounter3 record{CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER, kind, value};
      record.start = fake::now_ns();
      record.end = ns ? record.start + ns : 0;
      record.address = address;
      record.flags = flags;
      add(record);
    };
    const auto coherence = CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_COHERENCE;
    const auto read = CUPTI_ACTIVITY_UNIFIED_MEMORY_ACCESS_TYPE_READ;
    count(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT, 3, read, 900);
    count(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD, bytes, coherence, 700);
    count(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT, 0x401000, read, 0);
    count(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH, bytes, coherence, 700);
  }

  void waited(CUpti_ActivitySynchronizationType type, uint32_t stream, int64_t start_ns) override {
    if (!kinds[CUPTI_ACTIVITY_KIND_SYNCHRONIZATION]) return;
    auto record =
        timed<CUpti_ActivitySynchronization2>(CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, start_ns, fake::now_ns());
    record.type = type;
    record.contextId = 1;
    record.streamId = stream;
    record.cudaEventId = ~0u;
    add(record);
  }

  void made_node(const Work* node, const Work* original) override {
    CUpti_GraphData graph{};
    graph.node = (CUgraphNode)node;
    graph.originalNode = (CUgraphNode)original;
    CUpti_ResourceData data{};
    data.resourceDescriptor = &graph;
    notify(CUPTI_CB_DOMAIN_RESOURCE,
           original ? CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED : CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, &data);
  }

  void changed(CUcontext context, CUpti_CallbackIdResource how) override {
    const CUpti_ResourceData data{context};
    notify(CUPTI_CB_DOMAIN_RESOURCE, how, &data);
  }

  // By whichever call comes first.
  void attach() {
    if (is_attached_.exchange(true)) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));  // the program may begin anything meanwhile
    if (fake::is_making_context()) misuse("attaching crashes beside a context that is being made");
    wait_for_gpu();
  }

  void unsubscribe() {
    subscriber = nullptr;
    for (auto& domain : callbacks) std::fill(std::begin(domain), std::end(domain), false);
  }

  void finalize() {
    if (!call.is_leaving && has_other_callers())
      misuse("beside other threads, cuptiFinalize is safe only at the exit of an API callback");
    wait_for_gpu();
    is_finalizing_ = true;
    if (graphs_end_ns_ && (launching_graphs_ || graphs_end_ns_ > fake::now_ns()))
      misuse("cuptiFinalize faults the GPU while a traced graph is launched or runs");
    {
      std::lock_guard lock(names_mutex_);
      for (const auto& [graph, is_traced] : std::exchange(is_last_launch_traced_, {})) {
        if (!is_traced) misuse("cuptiFinalize breaks a graph that was traced, and then launched untraced");
      }
    }
    unsubscribe();
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    if (entering_ > 0 && (std::this_thread::sleep_for(std::chrono::milliseconds(200)), entering_ > 0))
      misuse("a thread that waits at the start of a call does not survive cuptiFinalize");
    std::unique_lock lock(lifetime_);
    ++attachment_;
    std::fill(std::begin(hooks_), std::end(hooks_), 0);
    std::fill(std::begin(kinds), std::end(kinds), false);
    std::fill(std::begin(recorded_calls), std::end(recorded_calls), false);
    buffers.deliver(true, true);
    buffers.request = nullptr;
    buffers.set_clock(nullptr);
    is_attached_ = false;
    buffers.is_per_thread = has_system_thread_ids = chose_a_call_in_time = counts_pages = is_finalizing_ =
        false;
    graphs_end_ns_ = correlation_ = 0;
    ++times_finalized;
    names_.clear();  // records that a client still holds now point to nothing
  }

 private:
  static void wait_for_gpu() {
    if (fake::queued_ns() > 1'200'000'000)
      misuse("attaching and finalizing block every thread until the GPU is idle, which it may never be");
  }

  bool has_other_callers() const { return caller_ != std::this_thread::get_id(); }

  template <class Record>
  static Record timed(CUpti_ActivityKind kind, int64_t start_ns, int64_t end_ns) {
    Record record{kind};
    record.start = start_ns;
    record.end = end_ns;
    record.correlationId = call.correlation;
    return record;
  }

  template <class Record>
  static Record on_gpu(const Work& work) {
    auto record = timed<Record>(work.kind, work.start_ns, work.end_ns);
    record.contextId = 1;
    record.streamId = work.stream;
    record.graphId = work.graph;
    return record;
  }

  template <class Record>
  static Record copy(const Work& work) {
    auto record = on_gpu<Record>(work);
    record.bytes = work.bytes;
    record.copyKind = work.direction;
    record.srcKind = work.src_kind;
    record.dstKind = work.dst_kind;
    record.flags = work.is_async ? CUPTI_ACTIVITY_FLAG_MEMCPY_ASYNC : 0;
    record.graphNodeId = work.node;
    return record;
  }

  void add_kernel(const Work& work) {
    auto record = on_gpu<CUpti_ActivityKernel10>(work);
    record.graphNodeId = work.node;
    record.gridId = work.number;
    record.registersPerThread = 16;
    record.dynamicSharedMemory = work.shared_bytes;
    memcpy(&record.gridX, work.grid, sizeof work.grid);
    memcpy(&record.blockX, work.block, sizeof work.block);
    memcpy(&record.clusterX, work.cluster, sizeof work.cluster);
    std::shared_lock alive(lifetime_);
    {
      std::lock_guard lock(names_mutex_);
      record.name = names_.try_emplace(work.name, work.name).first->second.c_str();
    }
    if (!is_silent_) buffers.add(record, &record.start);
  }

  template <class Record>
  void add(const Record& record, const uint64_t* times = nullptr) {
    std::shared_lock alive(lifetime_);
    if (!is_silent_) buffers.add(record, times);
  }

  void notify_of_call(CUpti_CallbackId id, CUpti_ApiCallbackSite site, CUresult* result = nullptr) {
    CUpti_CallbackData data{site};
    data.functionParams = call.parameters;
    data.functionReturnValue = result;
    if (id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel)
      data.symbolName = fake::name_of(static_cast<const cuLaunchKernel_params*>(call.parameters)->f);
    if (id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx)
      data.symbolName = fake::name_of(static_cast<const cuLaunchKernelEx_params*>(call.parameters)->f);
    data.contextUid = 1;
    data.correlationId = call.correlation;
    if (hooks_[id]) notify(CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  }

  void notify(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
    if (const CUpti_CallbackFunc listener = subscriber; listener && callbacks[domain][id])
      listener(subscriber_data, domain, id, data);
  }

  const bool is_silent_ = setting("FAKE_CUPTI_SILENT"),
             omits_launch_calls_ = setting("FAKE_CUPTI_NO_LAUNCH_CALLS");
  std::atomic<int64_t> entering_{0}, launching_graphs_{0}, graphs_end_ns_{0};
  std::atomic<bool> is_finalizing_{false}, is_attached_{false};
  std::atomic<std::thread::id> caller_{};  // of the last launch
  std::atomic<int> hooks_[kIds] = {}, attachment_{1};
  const uint32_t lose_every_ = setting("FAKE_CUPTI_LOSE"), exit_delay_ms_ = setting("FAKE_CUPTI_SLOW_EXIT");
  std::atomic<uint32_t> correlation_{setting("FAKE_CUPTI_CORRELATION")}, kernels_{0};
  std::shared_mutex lifetime_;
  std::mutex names_mutex_;
  std::map<uint32_t, bool> is_last_launch_traced_;
  std::map<const char*, std::string> names_;
};

Cupti& cupti() {
  if (fake::is_forked_child()) misuse("CUPTI does not survive a fork");
  static Cupti* instance = [] {
    auto* made = new Cupti;
    fake::set_tool(made);
    return made;
  }();
  return *instance;
}

size_t size_of(const CUpti_Activity& record) {
  switch (record.kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
      return sizeof(CUpti_ActivityKernel10);
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return sizeof(CUpti_ActivityMemcpy6);
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
      return sizeof(CUpti_ActivityMemcpyPtoP4);
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return sizeof(CUpti_ActivityMemset4);
    case CUPTI_ACTIVITY_KIND_GRAPH_TRACE:
      return sizeof(CUpti_ActivityGraphTrace2);
    case CUPTI_ACTIVITY_KIND_MEMORY2:
      return sizeof(CUpti_ActivityMemory4);
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION:
      return sizeof(CUpti_ActivitySynchronization2);
    case CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER:
      return sizeof(CUpti_ActivityUnifiedMemoryCounter3);
    case CUPTI_ACTIVITY_KIND_DRIVER:
      return sizeof(CUpti_ActivityAPI);
    default:
      misuse("this is not a record: its buffer was changed or reused");
  }
}

template <class Target, class Value>
CUptiResult set(Target& target, Value value) {
  target = value;
  return CUPTI_SUCCESS;
}

CUptiResult set_kind(CUpti_ActivityKind kind, bool is_on) {
  cupti().attach();
  if (kind == CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER && !(cupti().counts_pages && fake::has_started()))
    return CUPTI_ERROR_NOT_READY;
  for (CUpti_CallbackId id = 0; kind == CUPTI_ACTIVITY_KIND_DRIVER && id < kIds; ++id) {
    cupti().recorded_calls[id] = is_on;
    // What the older ones do with their hooks is not known.
    if (cupti().kinds[kind] != is_on && (is_on || FAKE_VERSION >= 23)) cupti().hook(id, is_on);
  }
  if (is_on && kind == CUPTI_ACTIVITY_KIND_KERNEL && cupti().kinds[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL])
    return CUPTI_ERROR_NOT_COMPATIBLE;
  if (is_on && kind != CUPTI_ACTIVITY_KIND_KERNEL) cupti().has_traced = true;
  return set(cupti().kinds[kind], is_on);
}

}  // namespace

extern "C" int fakeTimesFinalized() { return cupti().times_finalized; }

CUptiResult cuptiGetVersion(uint32_t* version) { return set(*version, FAKE_VERSION); }
CUptiResult cuptiGetTimestamp(uint64_t* time) { return set(*time, cupti().buffers.on_clock(fake::now_ns())); }
CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
  cupti().buffers.set_clock(clock);
  return CUPTI_SUCCESS;
}
CUptiResult cuptiGetLastError() { return CUPTI_SUCCESS; }
CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) {
  return set(cupti().has_system_thread_ids, type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
}
CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t* id) {
  return set(*id, reinterpret_cast<Work*>(node)->node);
}
CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t* id) {
  return set(*id, context ? fake::device_of(context) : 0);
}
CUptiResult cuptiGetStreamIdEx(CUcontext, CUstream stream, uint8_t, uint32_t* id) {
  return set(*id, fake::id_of(stream));
}
#if FAKE_VERSION >= 21
CUptiResult cuptiGetGraphExecId(CUgraphExec graph, uint32_t* id) { return set(*id, fake::id_of(graph)); }
#endif
CUptiResult cuptiFinalize() {
  cupti().finalize();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
#define NAME_IF_ASKED(call) \
  if (id == CUPTI_DRIVER_TRACE_CBID_##call) return set(*name, #call);
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API) {
    FAKE_DRIVER_CALLS(NAME_IF_ASKED)
  }
  return CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc listener, void* data) {
  cupti().attach();
  CUpti_CallbackFunc none = nullptr;
  if (!cupti().subscriber.compare_exchange_strong(none, listener))
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  cupti().subscriber_data = data;
  if (!cupti().has_had_subscriber.exchange(true) && cupti().has_traced)
    misuse("once tracing has begun, the first cuptiSubscribe crashes threads that are in calls");
  return set(*handle, reinterpret_cast<CUpti_SubscriberHandle>(listener));
}
CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
  if (reinterpret_cast<CUpti_CallbackFunc>(handle) != cupti().subscriber)
    misuse("this is not the subscriber");
  cupti().unsubscribe();
  return CUPTI_SUCCESS;
}
CUptiResult cuptiEnableCallback(uint32_t is_on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
  if (reinterpret_cast<CUpti_CallbackFunc>(handle) != cupti().subscriber)
    misuse("this is not the subscriber");
  if (cupti().callbacks[domain][id].exchange(is_on) != bool(is_on) && domain == CUPTI_CB_DOMAIN_DRIVER_API)
    cupti().hook(id, is_on);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableDomain(uint32_t is_on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain) {
  for (CUpti_CallbackId id = 0; id < kIds; ++id) cuptiEnableCallback(is_on, handle, domain, id);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  if (const uint32_t error = setting("FAKE_CUPTI_ERROR")) return static_cast<CUptiResult>(error);
  cupti().attach();
  cupti().buffers.complete = complete;
  return set(cupti().buffers.request, request);
}
CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute, size_t* size, void* value) {
  if (attribute != CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER || FAKE_VERSION < 21 || *size != 1)
    return CUPTI_ERROR_INVALID_PARAMETER;
  if (cupti().buffers.request) return CUPTI_ERROR_INVALID_OPERATION;
  return set(cupti().buffers.is_per_thread, *static_cast<uint8_t*>(value));
}
CUptiResult cuptiActivityConfigureUnifiedMemoryCounter(CUpti_ActivityUnifiedMemoryCounterConfig*, uint32_t) {
  return setting("FAKE_CUPTI_NO_PAGES") ? CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED
                                        : set(cupti().counts_pages, true);
}
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) { return set_kind(kind, true); }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return set_kind(kind, false); }
CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  cupti().attach();
  if (!cupti().buffers.request) return CUPTI_SUCCESS;
  cupti().buffers.deliver(true, flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  return CUPTI_SUCCESS;
}
CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* dropped) {
  return set(*dropped, 0);
}
CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t valid_bytes, CUpti_Activity** record) {
  uint8_t* next = *record ? reinterpret_cast<uint8_t*>(*record) + size_of(**record) : buffer;
  if (next >= buffer + valid_bytes) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  const uint32_t kind = *reinterpret_cast<uint32_t*>(next);
  if (!kind || kind & fake::kUnfinished) return CUPTI_ERROR_INVALID_KIND;
  return set(*record, reinterpret_cast<CUpti_Activity*>(next));
}

#if FAKE_VERSION >= 23
CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId id, uint8_t is_on) {
  if (id >= kIds) return CUPTI_ERROR_INVALID_PARAMETER;
  if (is_on && !fake::has_started()) cupti().chose_a_call_in_time = true;
  cupti().hook(id, is_on);
  return set(cupti().recorded_calls[id], is_on);
}
CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId, uint8_t) { return CUPTI_SUCCESS; }
#endif
