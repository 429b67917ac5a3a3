#include "trace/nccl_communicators.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "os/system.h"

namespace warptrace::nccl {
namespace {

using spool::Collective;

constexpr size_t kMostCommunicators = 4096;
// A rank that has made no call for this long may be hung, and may soon be killed. This and the next are in
// model/collectives.py too.
constexpr int64_t kStall = 500 * os::kMillisecond;
// A bounded session keeps the rows around its last work, and those need the last word on a communicator that
// ended about then. This is longer than any segment.
constexpr int64_t kRepeatedAfterEnd = 60 * os::kSecond;
constexpr int64_t kFirstReplay = 1'000'000'000'000;

struct Counts {
  int64_t collectives = 0;
  std::unordered_map<int32_t, int64_t> sends, receives;  // by peer
  bool is_sure = true;
};

struct Communicator {
  spool::Communicator record{};
  Counts calls, replays;
  bool has_ended = false;
};

struct Registry {
  std::mutex mutex;
  std::unordered_map<int64_t, Communicator> by_hash;
  // Those that were made and are not yet named, with the `ranks` and `rank` on which they all agree.
  int64_t unnamed = 0;
  int32_t unnamed_ranks = -1, unnamed_rank = -1;
  int32_t device = -1;
  bool has_several_devices = false;

  // Null if there is no room for it.
  Communicator* find_or_add(int64_t hash, bool may_be_unnamed) {
    if (const auto found = by_hash.find(hash); found != by_hash.end()) return &found->second;
    for (auto each = by_hash.begin(); each != by_hash.end() && by_hash.size() == kMostCommunicators;)
      each = each->second.has_ended ? by_hash.erase(each) : std::next(each);
    if (by_hash.size() == kMostCommunicators) return nullptr;
    Communicator& added = by_hash[hash];
    const bool is_unnamed = may_be_unnamed && unnamed;
    unnamed -= is_unnamed;
    added.record.communicator = hash;
    added.record.last_sequence = added.record.last_message_bytes = -1;
    added.record.ranks = is_unnamed ? unnamed_ranks : -1;
    added.record.rank = is_unnamed ? unnamed_rank : -1;
    return &added;
  }
};

// Never destroyed. A forked child cannot use its parent's communicators.
Registry* registry = new Registry;
[[maybe_unused]] const bool registry_forks = os::on_fork(nullptr, nullptr, [] { registry = new Registry; });

bool is_quiet(const spool::Communicator& record) {
  return record.last_call_ns && record.start_ns - record.last_call_ns > kStall;
}

// Whether it differs in more than the last call. Readers take a second call as proof that all ranks made the
// first, and a quiet communicator's last call as the last there was.
bool is_news(const spool::Communicator& now, const spool::Communicator& saved) {
  return now.ranks != saved.ranks || now.rank != saved.rank || is_quiet(now) != is_quiet(saved) ||
         (now.last_sequence > 0) != (saved.last_sequence > 0);
}

}  // namespace

void made(const Description& given) {
  Registry& all = *registry;
  std::lock_guard lock(all.mutex);
  if (given.device >= 0) {
    all.has_several_devices |= all.device >= 0 && all.device != given.device;
    all.device = given.device;
  }
  if (!given.hash) {
    const bool is_first = !all.unnamed++;
    all.unnamed_ranks = is_first || all.unnamed_ranks == given.ranks ? given.ranks : -1;
    all.unnamed_rank = is_first || all.unnamed_rank == given.rank ? given.rank : -1;
    return;
  }
  const bool is_known = all.by_hash.count(given.hash);
  Communicator* communicator = all.find_or_add(given.hash, false);
  if (!communicator) return;
  // With NCCL_COMM_ID, all communicators have one hash.
  const bool is_shared = is_known && !std::exchange(communicator->has_ended, false);
  communicator->calls.is_sure &= !is_shared;
  spool::Communicator& record = communicator->record;
  record.ranks = is_shared && record.ranks != given.ranks ? -1 : given.ranks;
  record.rank = is_shared && record.rank != given.rank ? -1 : given.rank;
  record.parent = given.parent;
  record.split_key = given.split_key;
}

void described(const Description& given, bool has_ended) {
  std::lock_guard lock(registry->mutex);
  Communicator* communicator = given.hash ? registry->find_or_add(given.hash, true) : nullptr;
  if (!communicator || given.ranks < 1) return;
  communicator->record.ranks = given.ranks;
  communicator->record.rank = given.rank;
  communicator->has_ended = has_ended;
}

void drives_several_devices() {
  std::lock_guard lock(registry->mutex);
  registry->has_several_devices = true;
}

void count(spool::CollectiveCall* calls, size_t size, Launch launch) {
  Registry& all = *registry;
  std::lock_guard lock(all.mutex);
  for (spool::CollectiveCall* call = calls; call != calls + size; ++call) {
    // Before 2.25 NCCL names no communicator, so it is any of the unnamed.
    Communicator* own = call->communicator ? all.find_or_add(call->communicator, true) : nullptr;
    const int32_t ranks = own ? own->record.ranks : call->communicator ? -1 : all.unnamed_ranks;
    const int32_t rank = own ? own->record.rank : call->communicator ? -1 : all.unnamed_rank;
    call->ranks = ranks;
    call->rank = all.has_several_devices ? -1 : rank;
    call->sequence = -1;
    if (!own) continue;
    const bool is_replay = launch == Launch::kReplay;
    Counts& counts = is_replay ? own->replays : own->calls;
    const auto number = [&](int64_t& next) {
      if (own->calls.is_sure && counts.is_sure && !all.has_several_devices)
        call->sequence = (is_replay ? kFirstReplay : 0) + next++;
    };
    const auto operation = static_cast<Collective>(call->operation);
    if (operation == Collective::kSend || operation == Collective::kRecv) {
      number((operation == Collective::kSend ? counts.sends : counts.receives)[call->peer]);
    } else if (call->message_bytes) {  // NCCL discards an empty collective
      number(counts.collectives);
      if (is_replay) continue;
      own->record.last_operation = call->operation;
      own->record.last_sequence = call->sequence;
      own->record.last_message_bytes = call->message_bytes;
      own->record.last_call_ns = call->start_ns;
    }
  }
}

void stop_counting(int64_t hash) {
  std::lock_guard lock(registry->mutex);
  if (const auto found = registry->by_hash.find(hash); found != registry->by_hash.end())
    found->second.calls.is_sure = false;
}

void stop_counting_replays() {
  std::lock_guard lock(registry->mutex);
  for (auto& [hash, communicator] : registry->by_hash) communicator.replays.is_sure = false;
}

void CommunicatorSaver::save(spool::SegmentWriter& spool, bool ends_segment) {
  const bool is_new_segment = std::exchange(segment_, spool.segment_number()) != spool.segment_number();
  std::unordered_map<int64_t, spool::Communicator> saved;
  std::lock_guard lock(registry->mutex);
  const int64_t now_ns = os::now_ns();
  int64_t last_call_ns = 0;
  for (const auto& [hash, communicator] : registry->by_hash)
    last_call_ns = std::max(last_call_ns, communicator.record.last_call_ns);
  for (const auto& [hash, communicator] : registry->by_hash) {
    spool::Communicator record = communicator.record;
    record.start_ns = now_ns;
    if (registry->has_several_devices) record.rank = -1;
    const auto before = saved_.find(hash);
    const bool is_current = !communicator.has_ended || last_call_ns - record.last_call_ns < kRepeatedAfterEnd;
    const bool is_due = before == saved_.end() || is_news(record, before->second) ||
                        (is_new_segment && is_bounded_ && is_current) ||
                        (record.last_call_ns != before->second.last_call_ns &&
                         (ends_segment || is_new_segment || is_quiet(record)));
    if (is_due) spool.add(record);
    saved.emplace(hash, is_due ? record : before->second);
  }
  saved_.swap(saved);
}

}  // namespace warptrace::nccl
