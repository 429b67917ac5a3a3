// The fake CUPTI, with counters. A launch takes 1 sector for 8 threads and 2 instructions a warp, and gives a
// PC sample for each block. It fails where the real one was seen to fail or to give wrong results.
// FAKE_COUNTERS_ERROR makes each kind refuse to start, and FAKE_COUNTERS_DROP makes PC sampling drop samples.
#include <cupti.h>
#include <cupti_pcsampling.h>
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_range_profiler.h>
#include <cupti_sass_metrics.h>
#include <cupti_target.h>

#include <set>

#define cuptiSubscribe plain_subscribe
#define cuptiActivityFlushAll plain_flush
#include "../../fake_cuda/cupti.cpp"
#undef cuptiSubscribe
#undef cuptiActivityFlushAll
#include "model.h"

template <class Params>
Params* parameter_of(CUptiResult (*)(Params*));
#define FAKE(name, ...)                              \
  CUptiResult name(decltype(parameter_of(name)) p) { \
    std::lock_guard lock(counters_mutex);            \
    __VA_ARGS__;                                     \
    return CUPTI_SUCCESS;                            \
  }
#define REFUSE_IF_ASKED \
  if (const uint32_t error = setting("FAKE_COUNTERS_ERROR")) return static_cast<CUptiResult>(error)
std::recursive_mutex counters_mutex;

#include "host.h"

struct CUpti_RangeProfiler_Object {
  int device;
  bool knows_size = false, is_configured = false;
  CUpti_RangeProfiler_SetConfig_Params config;
  size_t pass = 0;
  std::vector<fake::Range> ranges;
};
struct CUpti_PmSampling_Object {
  uint64_t interval_ns, decoded_ns, stopped_ns = ~0ull;
};

namespace {

struct Device {
  CUpti_RangeProfiler_Object* running = nullptr;
  bool is_patching = false, samples_pcs = false, is_l2_warm = true;
  int patched_launches = 0;
  std::vector<std::pair<const char*, uint64_t>> instructions, samples;  // by kernel
  CUpti_PCSamplingData* last_samples = nullptr;
} devices[2];
std::set<uint32_t> patched_graphs;
std::atomic<int> memsets{0};
CUpti_CallbackFunc client = nullptr;
thread_local bool is_in_callback = false, is_creating_context = false;
thread_local CUresult last_result;

Device& device_of(CUcontext context) { return devices[fake::device_of(context)]; }
bool is_tracing() { return cupti().kinds[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL]; }

// Returns whether the launch keeps its times.
bool count(const Work& work) {
  std::lock_guard lock(counters_mutex);
  Device& device = device_of(fake::current_context());
  const double blocks = work.grid[0], threads = blocks * work.block[0];
  if (device.samples_pcs) device.samples.emplace_back(work.name, blocks);
  if (device.is_patching && work.graph && !patched_graphs.count(work.graph))
    misuse("a graph that was made unpatched drops nodes");
  if (device.is_patching &&
      (!device.patched_launches++ || is_tracing() || cupti().kinds[CUPTI_ACTIVITY_KIND_KERNEL]))
    device.instructions.emplace_back(work.name, is_tracing() ? 0 : threads / 16);
  // L2 holds what the last kernel read, unless that was twice its size.
  bool was_cached = std::exchange(device.is_l2_warm, threads * 32 < 2 * fake::kL2Bytes);
  CUpti_RangeProfiler_Object* profiler = device.running;
  if (!profiler) return true;
  const bool replays = profiler->config.replayMode == CUPTI_KernelReplay;
  if (replays && __builtin_popcount(*profiler->config.pConfig) > 1)
    was_cached = true;  // but in its first pass
  if (profiler->config.range == CUPTI_AutoRange) {
    if (work.graph) misuse("a graph that is launched under automatic ranges drops nodes");
    if (strstr(work.name, "nccl")) misuse("this kernel waits for a peer, and would hang");
    profiler->ranges.push_back({{}});
  }
  const bool counts_in_software = !is_tracing() || replays;
  const double sectors = threads / 8, hits = was_cached ? sectors : sectors / 4;
  const double counts[] = {500,  blocks,        threads, sectors, counts_in_software ? threads / 16 : 0,
                           hits, sectors - hits};
  for (int i = 0; i < fake::kCounters; ++i) profiler->ranges.back().counters[i] += counts[i];
  return !replays;
}

// What a client calls from inside a callback is not traced.
struct Counting : fake::Tool {
  void enter(CUpti_CallbackId id, const void* parameters) override {
    if (is_in_callback) return;
    cupti().enter(id, parameters);
    if (id != CUPTI_DRIVER_TRACE_CBID_cuMemsetD8_v2) return;
    ++memsets;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  void leave(CUpti_CallbackId id, CUresult result) override {
    memsets -= id == CUPTI_DRIVER_TRACE_CBID_cuMemsetD8_v2;
    if (!is_in_callback) last_result = result, cupti().leave(id, result);
  }
  void ran(const Work& work) override {
    Work seen = work;
    if (work.name && !count(work)) seen.start_ns = seen.end_ns = 0;
    cupti().ran(seen);
  }
  void changed(CUcontext context, CUpti_CallbackIdResource how) override {
    is_creating_context = true;
    cupti().changed(context, how);
    is_creating_context = false;
  }
  void allocated(bool is_release, uint64_t address, size_t bytes, CUpti_ActivityMemoryKind kind,
                 const char* variable) override {
    cupti().allocated(is_release, address, bytes, kind, variable);
  }
  void migrated(uint64_t address, size_t bytes) override { cupti().migrated(address, bytes); }
  void waited(CUpti_ActivitySynchronizationType, uint32_t, int64_t) override {}
  void made_node(const Work* node, const Work* original) override {
    if (device_of(fake::current_context()).is_patching) patched_graphs.insert(node->graph);
    cupti().made_node(node, original);
  }
};

void watch_driver() {
  cupti();
  fake::set_tool(new Counting);
}

void dispatch(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  CUpti_CallbackData whole;
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API) {
    whole = *static_cast<const CUpti_CallbackData*>(data);
    whole.context = fake::current_context();
    whole.functionReturnValue = &last_result;
    data = &whole;
  }
  const bool was_in_callback = std::exchange(is_in_callback, true);
  client(nullptr, domain, id, data);
  is_in_callback = was_in_callback;
}

size_t image_size(size_t ranges) { return sizeof(fake::Image) + (ranges - 1) * sizeof(fake::Range); }
fake::Image& image_at(const uint8_t* data) {
  return *reinterpret_cast<fake::Image*>(const_cast<uint8_t*>(data));
}

void decode(CUpti_RangeProfiler_Object& profiler, size_t& dropped) {
  fake::Image& image = image_at(profiler.config.pCounterDataImage);
  std::vector<int> passes;
  for (int pass = 0; pass < 3; ++pass) {
    if (*profiler.config.pConfig >> pass & 1) passes.push_back(pass);
  }
  const size_t kept = std::min(profiler.ranges.size(), profiler.config.maxRangesPerPass);
  for (size_t index = 0; index < kept; ++index) {
    if (index >= image.ranges) image.range[image.ranges++] = {};
    for (int i = 0; i < fake::kCounters; ++i) {
      if (profiler.config.replayMode == CUPTI_KernelReplay || fake::kPassOf[i] == passes.at(profiler.pass))
        image.range[index].counters[i] = profiler.ranges[index].counters[i];
    }
  }
  dropped = profiler.ranges.size() - kept;
  profiler.ranges.clear();
  profiler.pass = (profiler.pass + 1) % passes.size();
}

// One at a time, and the last only when sampling ends.
void give_samples(Device& device, CUpti_PCSamplingData& data, size_t most) {
  data.totalNumPcs = data.droppedSamples = 0;
  for (; data.totalNumPcs < most; device.samples.pop_back()) {
    CUpti_PCSamplingPCData& pc = data.pPcData[data.totalNumPcs++];
    pc.functionName = const_cast<char*>(device.samples.back().first);
    pc.pcOffset = 16;
    pc.stallReasonCount = 2;
    for (uint32_t reason : {0, 1})
      pc.stallReason[reason] = {reason, static_cast<uint32_t>(device.samples.back().second)};
    data.droppedSamples += setting("FAKE_COUNTERS_DROP");
  }
  data.remainingNumPcs = device.samples.size() > 1 ? device.samples.size() - 1 : 0;
}

}  // namespace

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc listener, void*) {
  watch_driver();
  const CUptiResult result = plain_subscribe(handle, dispatch, nullptr);
  if (result == CUPTI_SUCCESS) client = listener;
  return result;
}
CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  if (cupti().kinds[CUPTI_ACTIVITY_KIND_KERNEL] && is_in_callback && memsets)
    misuse("while SASS is counted, a flush can deadlock with another thread's call");
  return plain_flush(flags);
}
CUptiResult cuptiGetContextId(CUcontext context, uint32_t* id) {
  return set(*id, fake::device_of(context) + 1);
}

// clang-format off
FAKE(cuptiProfilerInitialize, REFUSE_IF_ASKED; if (!fake::has_started()) return CUPTI_ERROR_UNKNOWN; watch_driver())
FAKE(cuptiDeviceGetChipName, p->pChipName = kChips[0])

FAKE(cuptiRangeProfilerEnable, p->pRangeProfilerObject = new CUpti_RangeProfiler_Object{fake::device_of(p->ctx)})
FAKE(cuptiRangeProfilerDisable,
     if (devices[p->pRangeProfilerObject->device].running == p->pRangeProfilerObject) misuse("it still runs");
     delete p->pRangeProfilerObject)
FAKE(cuptiRangeProfilerGetCounterDataSize,
     p->pRangeProfilerObject->knows_size = true;
     p->counterDataSize = image_size(p->maxNumOfRanges))
FAKE(cuptiRangeProfilerCounterDataImageInitialize,
     if (!p->pRangeProfilerObject->knows_size) misuse("this image would crash CUPTI");
     memset(p->pCounterData, 0, p->counterDataSize))
FAKE(cuptiRangeProfilerSetConfig,
     p->pRangeProfilerObject->config = *p;
     if (!std::exchange(p->pRangeProfilerObject->is_configured, true)) p->pRangeProfilerObject->pass = p->passIndex)
FAKE(cuptiRangeProfilerStart,
     REFUSE_IF_ASKED;
     Device& device = devices[p->pRangeProfilerObject->device];
     if (&device != &device_of(fake::current_context())) misuse("the profiler's context is not current");
     if (device.running) return CUPTI_ERROR_HARDWARE_BUSY;
     device.running = p->pRangeProfilerObject)
FAKE(cuptiRangeProfilerPushRange, p->pRangeProfilerObject->ranges.push_back({{}}))
FAKE(cuptiRangeProfilerPopRange, if (p->pRangeProfilerObject->ranges.empty()) return CUPTI_ERROR_INVALID_OPERATION)
FAKE(cuptiRangeProfilerStop, devices[p->pRangeProfilerObject->device].running = nullptr)
FAKE(cuptiRangeProfilerDecodeData, decode(*p->pRangeProfilerObject, p->numOfRangeDropped))
FAKE(cuptiRangeProfilerGetCounterDataInfo, p->numTotalRanges = image_at(p->pCounterDataImage).ranges)

FAKE(cuptiSassMetricsGetProperties,
     if (strcmp(p->pMetricName, "smsp__sass_inst_executed")) return CUPTI_ERROR_INVALID_METRIC_NAME;
     p->metric.metricId = 5)
FAKE(cuptiSassMetricsSetConfig, REFUSE_IF_ASKED; if (is_creating_context) misuse("this would count nothing"))
FAKE(cuptiSassMetricsEnable, if (std::exchange(device_of(p->ctx).is_patching, true)) return CUPTI_ERROR_INVALID_OPERATION)
FAKE(cuptiSassMetricsDisable, device_of(p->ctx).is_patching = false; device_of(p->ctx).instructions.clear())
FAKE(cuptiSassMetricsGetDataProperties,
     p->numOfPatchedInstructionRecords = device_of(p->ctx).instructions.size();
     p->numOfInstances = 1)
FAKE(cuptiSassMetricsFlushData,
     CUpti_SassMetrics_Data* record = p->pMetricsData;
     for (const auto& [name, count] : std::exchange(device_of(p->ctx).instructions, {})) {
       record->functionName = name;
       *(record++)->pInstanceValues = {5, count};
     })

FAKE(cuptiPCSamplingEnable, REFUSE_IF_ASKED; device_of(p->ctx).samples_pcs = true)
FAKE(cuptiPCSamplingGetNumStallReasons, *p->numStallReasons = 2)
FAKE(cuptiPCSamplingGetStallReasons,
     for (uint32_t i : {0, 1}) {
       p->stallReasonIndex[i] = i;
       sprintf(p->stallReasons[i], "smsp__pcsamp_warps_issue_stalled_wait%s", i ? "_not_issued" : "");
     })
FAKE(cuptiPCSamplingSetConfigurationAttribute,
     for (size_t i = 0; i < p->numAttributes; ++i) {
       const auto& each = p->pPCSamplingConfigurationInfo[i];
       if (each.attributeType != CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER) continue;
       device_of(p->ctx).last_samples = static_cast<CUpti_PCSamplingData*>(each.attributeData.samplingDataBufferData.samplingDataBuffer);
     })
FAKE(cuptiPCSamplingGetData,
     Device& device = device_of(p->ctx);
     give_samples(device, *static_cast<CUpti_PCSamplingData*>(p->pcSamplingData), device.samples.size() > 1))
FAKE(cuptiPCSamplingDisable,
     Device& device = device_of(p->ctx);
     device.samples_pcs = false;
     give_samples(device, *device.last_samples, device.samples.size()))

FAKE(cuptiPmSamplingEnable,
     REFUSE_IF_ASKED;
     if (devices[p->deviceIndex].samples_pcs) misuse("PM and PC sampling spoil each other");
     p->pPmSamplingObject = new CUpti_PmSampling_Object)
FAKE(cuptiPmSamplingDisable, delete p->pPmSamplingObject)
FAKE(cuptiPmSamplingSetConfig,
     if (__builtin_popcount(*p->pConfig) != 1) return CUPTI_ERROR_NOT_SUPPORTED;
     p->pPmSamplingObject->interval_ns = p->samplingInterval)
FAKE(cuptiPmSamplingGetCounterDataSize, p->counterDataSize = image_size(p->maxSamples))
FAKE(cuptiPmSamplingCounterDataImageInitialize, memset(p->pCounterData, 0, p->counterDataSize))
// The first sample begins long before.
FAKE(cuptiPmSamplingStart, p->pPmSamplingObject->decoded_ns = 0)
FAKE(cuptiPmSamplingStop, p->pPmSamplingObject->stopped_ns = fake::now_ns())
FAKE(cuptiPmSamplingDecodeData,
     CUpti_PmSampling_Object& sampler = *p->pPmSamplingObject;
     fake::Image& image = image_at(p->pCounterDataImage);
     const uint64_t until_ns = std::min<uint64_t>(fake::now_ns(), sampler.stopped_ns);
     while (sampler.decoded_ns + sampler.interval_ns <= until_ns) {
       if (image_size(image.ranges + 1) > p->counterDataImageSize)
         return set(p->decodeStopReason, CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL);
       const uint64_t start_ns = sampler.decoded_ns;
       sampler.decoded_ns = start_ns ? start_ns + sampler.interval_ns : until_ns;
       image.range[image.ranges++] = {{0, 40}, start_ns, sampler.decoded_ns};
     })
FAKE(cuptiPmSamplingGetCounterDataInfo, p->numCompletedSamples = image_at(p->pCounterDataImage).ranges)
FAKE(cuptiPmSamplingCounterDataGetSampleInfo,
     const fake::Range& sample = image_at(p->pCounterDataImage).range[p->sampleIndex];
     p->startTimestamp = sample.start_ns;
     p->endTimestamp = sample.end_ns)
// clang-format on
