// The spool's layout, which src/warptrace/capture/spool_format.py mirrors. Numbers are little-endian.
//
//   KEY.status          two copies of Status, overwritten in turn, so that one is always whole
//   KEY.NUMBER.open     the segment being written: a run of checksummed blocks
//   KEY.NUMBER.spool    a finished segment
//   control             Control, which the launcher writes and every process polls
//
// A segment needs no other: strings and shapes are numbered afresh in each. String 0 is "none", and a time
// of 0 is "not measured".
#pragma once

#include <cstddef>
#include <cstdint>

namespace warptrace::spool {

constexpr uint32_t kVersion = 2;
constexpr uint32_t kBlockMagic = 0xb10c7457;

enum class Kind : uint16_t {
  // Those that become rows of a table, and are counted in Status.
  kKernel,
  kCopy,
  kMemset,
  kGraph,
  kApiCall,
  kAllocation,
  kSync,
  kScope,
  kCounter,
  kStack,
  kPageEvent,
  // The rest.
  kShape,
  kDevice,
  kWindow,
  kThread,
  kNote,
  kPeek,
  kOpenScopes,  // Scope records: those open now. The last such block tells of a killed process.
  kStrings,     // the first one's number as 4 bytes, then strings that each end in a zero byte
};
constexpr size_t kCountedKinds = static_cast<size_t>(Kind::kShape);
constexpr size_t kFixedSizeKinds = static_cast<size_t>(Kind::kOpenScopes);
// Added to the kind of a block whose records CUPTI has not yet delivered. See Peek.
constexpr uint16_t kProvisional = 0x8000;

struct BlockHeader {
  uint32_t magic;
  uint16_t version;
  Kind kind;
  uint32_t bytes;  // of the payload that follows
  uint32_t crc;    // of the fields above and the payload
};

// What the launches of a kernel tend to share.
struct Shape {
  static constexpr Kind kKind = Kind::kShape;
  uint32_t id, symbol, device, context, stream, graph;
  int32_t grid[3], block[3], cluster[3];
  int32_t registers, static_shared_bytes, dynamic_shared_bytes, local_bytes;
  int32_t shared_carveout_percent;  // -1 unless asked for
};

struct Kernel {
  static constexpr Kind kKind = Kind::kKernel;
  int64_t start_ns, end_ns, correlation;
  int64_t graph_node;  // in a sample, and outside graphs: the driver's number for the launch, negated
  uint32_t shape, capture_scope;
};

struct Copy {
  static constexpr Kind kKind = Kind::kCopy;
  int64_t start_ns, end_ns, correlation, graph_node, bytes;
  uint32_t device, context, stream, graph, capture_scope;
  uint32_t src_device, dst_device, src_context, dst_context;  // peer copies only
  uint8_t direction, src_kind, dst_kind, is_async;            // CUPTI's numbers
};

struct Memset {
  static constexpr Kind kKind = Kind::kMemset;
  int64_t start_ns, end_ns, correlation, graph_node, bytes;
  uint32_t device, context, stream, graph, capture_scope, value, memory_kind, unused;
};

struct Graph {
  static constexpr Kind kKind = Kind::kGraph;
  int64_t start_ns, end_ns, correlation;
  uint32_t device, context, stream, graph;
};

struct ApiCall {
  static constexpr Kind kKind = Kind::kApiCall;
  int64_t start_ns, end_ns, correlation;
  uint32_t name, thread, result, is_driver;
};

enum class Operation : uint8_t { kAllocate = 1, kFree, kFail };
enum class Allocator : uint8_t { kCuda = 1, kTorch };

struct Allocation {
  static constexpr Kind kKind = Kind::kAllocation;
  int64_t start_ns, correlation, address, bytes;
  int32_t device;
  uint32_t thread;
  Operation operation;
  Allocator allocator;
  uint8_t memory_kind, unused[5];
};

struct Sync {
  static constexpr Kind kKind = Kind::kSync;
  int64_t start_ns, end_ns, correlation;
  uint32_t kind, context, stream, event;  // all ones where they do not apply
};

enum class ScopeKind : uint8_t { kRange = 1, kSpan, kMark };
enum class Source : uint8_t { kUser = 1, kNvtx, kAnnotation, kOperator, kModule };

struct Scope {
  static constexpr Kind kKind = Kind::kScope;
  int64_t start_ns, end_ns;
  uint32_t name, tags, domain, thread;
  ScopeKind kind;
  Source source;
  uint8_t unused[6];
};

struct Counter {
  static constexpr Kind kKind = Kind::kCounter;
  int64_t start_ns;
  double value;
  uint32_t name, thread;
};

struct Stack {
  static constexpr Kind kKind = Kind::kStack;
  int64_t start_ns, correlation;
  uint32_t python, native;
};

// Unified memory's migration or fault. What `value`, `flags` and the two ends mean depends on the kind.
struct PageEvent {
  static constexpr Kind kKind = Kind::kPageEvent;
  int64_t start_ns, end_ns, value, address;
  uint32_t kind, flags, source, destination;  // CUPTI's numbers
};

struct Device {
  static constexpr Kind kKind = Kind::kDevice;
  char name[128];
  uint8_t uuid[16];
  int64_t memory_bytes;
  int32_t ordinal;
  int32_t attributes[17];  // in the order of cupti/driver.cpp; -1 where the driver gave none
};

enum class Pause : int32_t { kAsked, kBetweenSamples, kBeforeSamples };

// The window opened or closed at some point between these times. As the recording ends, end_ns is INT64_MAX.
struct Window {
  static constexpr Kind kKind = Kind::kWindow;
  int64_t start_ns, end_ns;
  int32_t is_open;
  Pause why;  // as it opens, whether it is a sample
};

struct Thread {
  static constexpr Kind kKind = Kind::kThread;
  uint32_t thread, name;
};

struct Note {
  static constexpr Kind kKind = Kind::kNote;
  uint32_t text;
};

// The provisional blocks that follow show what CUPTI held back at this time, and replace any before them.
// They count only in a process's last segment, and only where that lacks the same records.
struct Peek {
  static constexpr Kind kKind = Kind::kPeek;
  int64_t time_ns;
};

struct Loss {
  int64_t first_ns, last_ns;
  int64_t records[kCountedKinds];
};

enum Flag : uint32_t {
  kFinished = 1 << 0,
  kCudaStarted = 1 << 1,
  kCuptiAttached = 1 << 2,
  kApiCallsRecorded = 1 << 3,
  kCuptiMissing = 1 << 4,
  kCuptiTooOld = 1 << 5,
  kCuptiRefused = 1 << 6,  // cupti_error says how
  kCanarySeen = 1 << 7,
  kCanaryLost = 1 << 8,
  kNoSubscriber = 1 << 9,
  kStayedAttached = 1 << 10,
  kInternalError = 1 << 11,
  kNotInjected = 1 << 12,  // CUDA started, and the driver did not call us
  kNoUnifiedMemory = 1 << 13,
  // Why a sample left CUPTI attached, or was not taken.
  kSampleCannotDetach = 1 << 14,
  kSampleFoundNoRest = 1 << 15,
  kSampleMetOtherTool = 1 << 16,
};

struct Status {
  uint32_t version;
  uint32_t crc;  // of all that follows
  int64_t sequence;
  int64_t pid, parent_pid, rank, world_size;  // -1 where unknown
  int64_t start_ns, updated_ns;
  int64_t observed_ns;  // all that happened before this is written, or counted as lost
  int64_t clock_offset_start_ns, clock_offset_end_ns;
  int64_t control_generation;  // the last one carried out
  int64_t cupti_dropped;
  int64_t written[kCountedKinds];
  Loss overload, unwritten;
  uint32_t flags, cupti_error, write_errno, cupti_version, driver_version;
  uint32_t samples_stayed_attached;
  char host[256], name[64], job[128];
};
constexpr size_t kStatusSlotBytes = 1024;
static_assert(sizeof(Status) <= kStatusSlotBytes);

struct Control {
  int64_t version, generation;
  int64_t from_ns, until_ns;  // the window
  int64_t is_over;            // the session has ended: finish and detach
};

// zlib's CRC-32. Pass the last result to carry on.
uint32_t crc32(const void* data, size_t size, uint32_t crc = 0);

}  // namespace warptrace::spool
