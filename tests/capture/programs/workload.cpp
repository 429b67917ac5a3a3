// A program with known counts, for the fake driver and for real ones. Each argument is a step, as in
// `workload launch:50 sync kill`. CUDA starts at the first step that needs it.
#include <cudaProfiler.h>
#include <cupti.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <random>
#include <sstream>
#include <thread>
#include <vector>

// The CUPTI that the process has by now, as JAX finds it.
template <class Function>
Function* cupti_function(const char* name) {
  void* library = dlopen("libcupti.so.13", RTLD_LAZY | RTLD_NOLOAD);
  return reinterpret_cast<Function*>(
      dlsym(library ? library : dlopen("libcupti.so.12", RTLD_LAZY | RTLD_NOLOAD), name));
}
#define CUPTI(name) cupti_function<decltype(name)>(#name)
#include "cupti_client.h"

namespace {

constexpr char kPtx[] = R"(.version 6.3
.target sm_50
.address_size 64
.visible .entry tiny() { ret; }
.visible .entry node() { ret; }
.visible .entry _Z6shapedIfEvv() {
  .shared .align 4 .b8 tile[256];
  .reg .u32 r;
  mov.u32 r, %tid.x;
  st.volatile.shared.u32 [tile], r;
  ret;
}
.visible .entry fault() { .reg .u64 a; mov.u64 a, 8; st.global.u32 [a], 1; ret; }
.visible .entry touch(.param .u64 numbers) {
  .reg .u64 a, b;
  .reg .u32 i, j;
  ld.param.u64 a, [numbers];
  mov.u32 i, %ctaid.x;
  mov.u32 j, %tid.x;
  mad.lo.u32 i, i, 256, j;
  mul.wide.u32 b, i, 4;
  add.u64 a, a, b;
  ld.u32 j, [a];
  add.u32 j, j, 1;
  st.u32 [a], j;
  ret;
}
.global .u32 signals;
.visible .entry signal() { red.global.add.u32 [signals], 1; ret; }
.visible .entry await_signal() {
  .reg .u64 end, now;
  .reg .u32 count;
  .reg .pred again;
  mov.u64 now, %globaltimer;
  add.u64 end, now, 40000000000;
top:
  ld.volatile.global.u32 count, [signals];
  mov.u64 now, %globaltimer;
  setp.ge.u64 again, now, end;
  @again trap;
  setp.eq.u32 again, count, 0;
  @again bra top;
  st.volatile.global.u32 [signals], 0;
  ret;
}
.visible .entry spin(.param .u64 ns) {
  .reg .u64 end, now;
  .reg .pred again;
  ld.param.u64 end, [ns];
  mov.u64 now, %globaltimer;
  add.u64 end, end, now;
top:
  mov.u64 now, %globaltimer;
  setp.lt.u64 again, now, end;
  @again bra top;
  ret;
})";
constexpr size_t kBytes = 4096;

#define CHECK(call)                                       \
  if (const int error = call) {                           \
    std::cerr << #call << " gave " << error << std::endl; \
    _exit(99);                                            \
  }

struct Gpu {
  Gpu() {
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuModuleLoadData(&module, kPtx));
    tiny = kernel("tiny");
  }
  CUfunction kernel(const char* name) const {
    CUfunction function;
    CHECK(cuModuleGetFunction(&function, module, name));
    return function;
  }
  CUcontext context;
  CUmodule module;
  CUfunction tiny;
};

Gpu& gpu() {
  static Gpu instance;
  return instance;
}

std::vector<std::string> words;  // of the current step
int64_t number(size_t index) { return std::stoll(words.at(index)); }
const char* whole_step;
const char* text() { return whole_step + words.at(0).size() + 1; }  // a path may hold colons

CUstream new_stream() {
  CUstream stream;
  CHECK(cuCtxSetCurrent(gpu().context));
  CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

void launch(CUfunction function, long count = 1, CUstream stream = nullptr, void* parameter = nullptr) {
  while (count--)
    CHECK(cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, stream, parameter ? &parameter : nullptr, nullptr));
}

void on_threads(long count, const std::function<void()>& body) {
  gpu();
  std::vector<std::thread> threads;
  while (count--) threads.emplace_back(body);
  for (std::thread& thread : threads) thread.join();
}

// copies:COUNT:STREAMS makes each copy between two kernels; with no streams they are synchronous.
void copies() {
  std::vector<CUstream> streams(number(2));
  for (CUstream& stream : streams) stream = new_stream();
  const CUfunction tiny = gpu().tiny;
  CUdeviceptr device;
  void* host;
  CHECK(cuMemAlloc(&device, kBytes));
  CHECK(cuMemAllocHost(&host, kBytes));
  for (long i = 0; i < number(1); ++i) {
    const CUstream stream = streams.empty() ? nullptr : streams[i % streams.size()];
    launch(tiny, 1, stream);
    CHECK(stream ? cuMemcpyHtoDAsync(device, host, kBytes, stream) : cuMemcpyHtoD(device, host, kBytes));
  }
  launch(tiny);
}

void one_of_each() {
  const CUstream stream = new_stream();
  CUdeviceptr first, second;
  std::vector<char> pageable(kBytes);
  CHECK(cuMemAlloc(&first, kBytes));
  CHECK(cuMemAlloc(&second, 2 * kBytes));
  CHECK(cuMemsetD8(first, 7, 1000));
  CHECK(cuMemcpyHtoD(first, pageable.data(), 100));
  CHECK(cuMemcpyDtoD(second, first, 200));
  CHECK(cuMemcpyDtoH(pageable.data(), second, 300));
  CHECK(cuMemcpyHtoD(first, pageable.data(), 0));
  CUlaunchAttribute cluster{CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
  cluster.value.clusterDim = {2, 1, 1};
  int major;
  CHECK(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0));
  const CUlaunchConfig how{4, 3, 2, 16, 8, 2, 512, stream, &cluster, major >= 9};
  CHECK(cuLaunchKernelEx(&how, gpu().kernel("_Z6shapedIfEvv"), nullptr, nullptr));
  // A launch that is refused causes no work, and is no loss.
  CHECK(!cuLaunchKernel(gpu().tiny, 1, 1, 1, 2048, 1, 1, 0, nullptr, nullptr, nullptr));
  CHECK(cuStreamSynchronize(stream));
  CHECK(cuMemFree(first));
}

void copy_to_peer() {
  CUcontext own = gpu().context, peer;
  CUdeviceptr from, to;
  CHECK(cuMemAlloc(&from, kBytes));
  CHECK(cuDevicePrimaryCtxRetain(&peer, 1));
  CHECK(cuCtxSetCurrent(peer));
  CHECK(cuMemAlloc(&to, kBytes));
  CHECK(cuCtxSetCurrent(own));
  CHECK(cuMemcpyPeer(to, peer, from, own, kBytes));
}

// The host writes 4 MB, the GPU changes them, and the host reads them.
void use_managed_memory() {
  constexpr int kNumbers = 1 << 20;
  const CUfunction touch = gpu().kernel("touch");
  CUdeviceptr address;
  CHECK(cuMemAllocManaged(&address, kNumbers * sizeof(int), CU_MEM_ATTACH_GLOBAL));
  volatile int* numbers = reinterpret_cast<int*>(address);
  for (int i = 0; i < kNumbers; ++i) numbers[i] = 0;
  void* parameter = &address;
  CHECK(cuLaunchKernel(touch, kNumbers / 256, 1, 1, 256, 1, 1, 0, nullptr, &parameter, nullptr));
  CHECK(cuCtxSynchronize());
  for (int i = 0; i < kNumbers; ++i) CHECK(numbers[i] > 1);
}

// steps:COUNT:MICROSECONDS. Each is a kernel of that length, three tiny ones, and a wait.
void take_steps() {
  const CUfunction spin = gpu().kernel("spin");
  int64_t ns = number(2) * 1000;
  for (long i = number(1); i > 0; --i) {
    launch(spin, 1, nullptr, &ns);
    launch(gpu().tiny, 3);
    CHECK(cuCtxSynchronize());
  }
}

CUstream graph_stream;
CUgraph captured;
CUgraphExec graph;

void begin_capture() {
  graph_stream = new_stream();
  CHECK(cuStreamBeginCapture(graph_stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
}

void end_capture() {
  CHECK(cuStreamEndCapture(graph_stream, &captured));
  CHECK(cuGraphInstantiate(&graph, captured,
                           words.back() == "for-device" ? CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH : 0));
}

// lookups:COUNT launches a kernel that is looked up anew each time, so that the fake makes it a new name.
void launch_new_lookups() {
  for (long i = number(1); i > 0; --i) {
    launch(gpu().kernel("tiny"));
    usleep(100);
  }
}

// enable-first:0 or 1
void enable_first_node() {
  CUgraphNode node;
  size_t count = 1;
  CHECK(cuGraphGetNodes(captured, &node, &count));
  CHECK(cuGraphNodeSetEnabled(graph, node, number(1)));
}

// One event is recorded on two streams in turn. A stream waits for the first, and the rest for the second.
void wait_for_events() {
  const CUstream first = new_stream(), second = new_stream();
  CUevent event;
  CHECK(cuEventCreate(&event, 0));
  launch(gpu().tiny, 1, first);
  CHECK(cuEventRecord(event, first));
  CHECK(cuStreamWaitEvent(second, event, 0));
  launch(gpu().kernel("node"), 1, second);
  CHECK(cuEventRecord(event, second));
  CHECK(cuEventSynchronize(event));
  CHECK(cuCtxWaitEvent(gpu().context, event));
  CHECK(cuStreamSynchronize(first));
}

// batch:COUNT copies of 512 bytes, in one call.
void copy_in_a_batch() {
  const CUstream stream = new_stream();
  CUdeviceptr device;
  void* host;
  CHECK(cuMemAlloc(&device, 1024 * number(1)));
  CHECK(cuMemAllocHost(&host, 1024 * number(1)));
  std::vector<CUdeviceptr> to, from;
  for (long i = 0; i < number(1); ++i) {
    to.push_back(device + 1024 * i);
    from.push_back(reinterpret_cast<CUdeviceptr>(host) + 1024 * i);
  }
  std::vector<size_t> sizes(to.size(), 512);
  CUmemcpyAttributes how{CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
  size_t first = 0;
  CHECK(cuMemcpyBatchAsync(to.data(), from.data(), sizes.data(), to.size(), &how, &first, 1, stream));
}

// For the fake alone: a real module would have to be linked.
void load_device_runtime() {
  CUmodule module;
  gpu();
  CHECK(cuModuleLoadData(&module, ".extern .func cudaLaunchDevice"));
}

void replay(long count) {
  while (count--) CHECK(cuGraphLaunch(graph, graph_stream));
}

// Builds a graph and replays it that many times over, 5 ms apart.
void rebuild() {
  for (long i = number(1); i > 0; --i) {
    begin_capture();
    launch(gpu().kernel("node"), 5, graph_stream);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    end_capture();
    replay(1);
  }
}

// held-captures:COUNT goes on until so many captures were held up as they began. Each of those then stays
// open for a while, with no node.
void capture_after_holds() {
  using namespace std::chrono;
  graph_stream = new_stream();
  const auto deadline = steady_clock::now() + 20s;
  for (long left = number(1); left > 0 && steady_clock::now() < deadline;) {
    std::this_thread::sleep_for(1ms);
    const auto before = steady_clock::now();
    CHECK(cuStreamBeginCapture(graph_stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    if (steady_clock::now() - before > 8ms) {
      std::cout << "held" << std::endl;
      --left;
      std::this_thread::sleep_for(100ms);
    }
    CHECK(cuStreamEndCapture(graph_stream, &captured));
  }
}

// busy:THREADS[:MICROSECONDS] until `rest`. They launch, or for one replay the graph, and nap up to that
// long.
std::vector<std::thread> busy_threads;
std::atomic<bool> is_resting{false};

void keep_busy() {
  gpu();
  for (long i = 0; i < number(1); ++i) {
    busy_threads.emplace_back([replays = i == 0 && graph, nap = words.size() > 2 ? number(2) : 0] {
      std::minstd_rand random(std::hash<std::thread::id>()(std::this_thread::get_id()));
      const CUstream stream = new_stream();
      while (!is_resting) {
        replays ? replay(1) : launch(gpu().tiny, 20, stream);
        CHECK(cuStreamSynchronize(replays ? graph_stream : stream));
        usleep(nap ? random() % nap : 200);
      }
    });
  }
}

void rest() {
  is_resting = true;
  for (std::thread& thread : busy_threads) thread.join();
}

// Another thread waits inside a call for a kernel of that many ms.
void keep_waiting() {
  gpu();
  busy_threads.emplace_back([ns = number(1) * 1'000'000]() mutable {
    const CUstream stream = new_stream();
    while (!is_resting) {
      launch(gpu().kernel("spin"), 1, stream, &ns);
      CHECK(cuStreamSynchronize(stream));
    }
  });
}

// Another thread is nearly always in a call that is not recorded, and launches now and then.
void keep_asking() {
  gpu();
  busy_threads.emplace_back([] {
    const CUstream stream = new_stream();
    for (size_t free, total; !is_resting;) {
      const auto until = std::chrono::steady_clock::now() + std::chrono::milliseconds(2);
      while (std::chrono::steady_clock::now() < until) CHECK(cuMemGetInfo(&free, &total));
      launch(gpu().tiny, 1, stream);
    }
  });
}

void print_memory() {
  size_t free, total, pages;
  CHECK(cuMemGetInfo(&free, &total));
  std::ifstream("/proc/self/statm") >> pages >> pages;
  std::cout << "memory " << pages * sysconf(_SC_PAGESIZE) << " " << total - free << std::endl;
}

// What a profiler does that we cannot share CUPTI with. It finds its functions before CUDA starts.
decltype(&cuptiActivityRegisterCallbacks) register_directly;

void load_cupti() {
  CHECK(!dlopen(getenv("WARPTRACE_CUPTI"), RTLD_LAZY));
  register_directly = CUPTI(cuptiActivityRegisterCallbacks);
}

void take_buffers() {
  CHECK(register_directly(client::lend, [](CUcontext, uint32_t, uint8_t*, size_t, size_t) {}));
}

// contexts:COUNT, each with a launch of its own.
void churn_contexts(long count) {
  gpu();
  while (count--) {
    CUcontext context;
    CUmodule module;
    CUfunction tiny;
    CHECK(cuCtxCreate(&context, nullptr, 0, 0));
    CHECK(cuModuleLoadData(&module, kPtx));
    CHECK(cuModuleGetFunction(&tiny, module, "tiny"));
    launch(tiny);
    CHECK(cuCtxSynchronize());
    CHECK(cuCtxDestroy(context));
  }
  CHECK(cuCtxSetCurrent(gpu().context));
}

void keep_making_contexts() {
  gpu();
  busy_threads.emplace_back([] {
    while (!is_resting) churn_contexts(1);
  });
}

// Later steps use it in place of the primary one.
void move_to_other_context() {
  CHECK(cuCtxCreate(&gpu().context, nullptr, 0, 0));
  CHECK(cuModuleLoadData(&gpu().module, kPtx));
  gpu().tiny = gpu().kernel("tiny");
}

// serve:MS works beside a kernel of that length, as if to tell it when to stop, and fails if it is kept
// waiting for most of it.
void serve() {
  using namespace std::chrono;
  const CUstream server = new_stream(), stream = new_stream();
  const milliseconds length(number(1));
  int64_t ns = nanoseconds(length).count();
  launch(gpu().kernel("spin"), 1, server, &ns);
  for (auto last = steady_clock::now(), end = last + length; last < end; last = steady_clock::now()) {
    launch(gpu().tiny, 1, stream);
    CHECK(cuStreamSynchronize(stream));
    usleep(2000);
    CHECK(steady_clock::now() - last > length * 0.7);
  }
}

// A kernel that runs until a later call launches another. After 40 s it gives up, and faults.
struct Handshake {
  void begin() const { launch(await_signal, 1, waiting); }
  void end() const {
    launch(signal, 1, signalling);
    CHECK(cuStreamSynchronize(waiting));
  }
  const CUstream waiting = new_stream(), signalling = new_stream();
  const CUfunction await_signal = gpu().kernel("await_signal"), signal = gpu().kernel("signal");
};

const Handshake& handshake() {
  static const Handshake instance;
  return instance;
}

// handshakes:LENGTH:PAUSE, in microseconds, on another thread until `rest`.
void keep_shaking_hands() {
  handshake();
  busy_threads.emplace_back([length = number(1), pause = number(2)] {
    CHECK(cuCtxSetCurrent(gpu().context));
    while (!is_resting) {
      handshake().begin();
      usleep(length);
      handshake().end();
      usleep(pause);
    }
  });
}

// For the fake alone.
void await_finalizing() {
  const auto count = cupti_function<int()>("fakeTimesFinalized");
  for (const int before = count(); count() == before;) usleep(100);
}

int call_collector(const char* name, const char* argument = nullptr) {
  return reinterpret_cast<int (*)(const char*)>(dlsym(dlopen(getenv("WARPTRACE_LIBRARY"), RTLD_NOW), name))(
      argument);
}

void every_kind_of_nvtx() {
  const nvtxDomainHandle_t domain = nvtxDomainCreateA("engine");
  nvtxEventAttributes_t event{NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  event.message.registered = nvtxDomainRegisterStringA(domain, "registered");
  event.payloadType = NVTX_PAYLOAD_TYPE_INT64;
  event.payload.llValue = -5;
  CHECK(nvtxDomainRangePushEx(domain, &event));
  CHECK(nvtxRangePushW(L"wide \u00e9\u4e16"));
  // Each domain has a stack of its own.
  CHECK(nvtxDomainRangePop(domain));
  const nvtxRangeId_t span = nvtxRangeStartA("span");
  nvtxMarkA("mark");
  CHECK(nvtxRangePop());
  std::thread(nvtxRangeEnd, span).join();
  CHECK(nvtxRangePop() >= 0);
}

// The child takes the steps up to `join`, and the parent those after it.
char** next_step;
void fork_and_wait() {
  const pid_t child = fork();
  if (!child) return;
  int status;
  waitpid(child, &status, 0);
  CHECK(status);
  while (*next_step++ != std::string("join")) {
  }
}

const std::map<std::string, std::function<void()>> kSteps = {
    {"start", gpu},
    {"launch", [] { launch(gpu().tiny, number(1)); }},
    {"threads", [] { on_threads(number(1), [] { launch(gpu().tiny, number(2), new_stream()); }); }},
    {"spin",
     [] {
       int64_t ns = number(1) * 1'000'000;
       launch(gpu().kernel("spin"), 1, nullptr, &ns);
     }},
    {"fault",
     [] {
       launch(gpu().kernel("fault"));
       CHECK(cuCtxSynchronize() != CUDA_ERROR_ILLEGAL_ADDRESS);
     }},
    {"doom", [] { launch(gpu().kernel("fault")); }},
    {"faulted", [] { CHECK(cuCtxSynchronize() != CUDA_ERROR_ILLEGAL_ADDRESS); }},
    {"steps", take_steps},
    {"managed", use_managed_memory},
    {"sync", [] { CHECK(cuCtxSynchronize()); }},
    {"copies", copies},
    {"each", one_of_each},
    {"peer", copy_to_peer},
    {"capture", begin_capture},
    {"nodes", [] { launch(gpu().kernel("node"), number(1), graph_stream); }},
    {"instantiate", end_capture},
    {"replay", [] { replay(number(1)); }},
    {"rebuild", rebuild},
    {"held-captures", capture_after_holds},
    {"enable-first", enable_first_node},
    {"lookups", launch_new_lookups},
    {"events", wait_for_events},
    {"batch", copy_in_a_batch},
    {"device-runtime", load_device_runtime},
    {"busy", keep_busy},
    {"waiting", keep_waiting},
    {"asking", keep_asking},
    {"rest", rest},
    {"memory", print_memory},
    {"profiler-start", [] { CHECK(cuProfilerStart()); }},
    {"profiler-stop", [] { CHECK(cuProfilerStop()); }},
    {"load-cupti", load_cupti},
    {"take-buffers", take_buffers},
    {"client-subscribe", client::subscribe},
    {"client-prepare", [] { gpu(), client::prepare(); }},
    {"client-enable", client::enable},
    {"client-disable", client::disable},
    {"client-flush", client::flush},
    {"rest-while-client-reads", [] { client::while_reading = rest; }},
    {"client-finalize", [] { client::check(CUPTI(cuptiFinalize)()); }},
    {"contexts", [] { churn_contexts(number(1)); }},
    {"making-contexts", keep_making_contexts},
    {"other-context", move_to_other_context},
    {"serve", serve},
    {"finalized", await_finalizing},
    {"persist", [] { handshake().begin(); }},
    {"release", [] { handshake().end(); }},
    {"handshakes", keep_shaking_hands},
    {"attach", [] { CHECK(call_collector("warptrace_attach", text())); }},
    {"detach", [] { CHECK(call_collector("warptrace_detach")); }},
    {"push", [] { nvtxRangePushA(text()); }},
    {"pop", [] { nvtxRangePop(); }},
    {"nvtx", every_kind_of_nvtx},
    {"fork", fork_and_wait},
    {"join", [] { _exit(0); }},
    {"sleep", [] { std::this_thread::sleep_for(std::chrono::milliseconds(number(1))); }},
    // Prints its pid, and waits for a line.
    {"wait",
     [] {
       std::cout << getpid() << std::endl;
       std::cin.ignore(1000, '\n');
     }},
    {"_exit", [] { _exit(number(1)); }},
    {"abort", [] { abort(); }},
    {"kill", [] { raise(SIGKILL); }},
};

}  // namespace

int main(int, char** arguments) {
  for (next_step = arguments + 1; *next_step;) {
    words.clear();
    std::istringstream step(whole_step = *next_step++);
    for (std::string word; std::getline(step, word, ':');) words.push_back(word);
    kSteps.at(words[0])();
  }
}
