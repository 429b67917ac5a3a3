// Starts a recording for `warptrace attach`, once its loader has brought this library into the program.
#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "cupti/broker.h"
#include "cupti/driver.h"
#include "cupti/driver_hold.h"
#include "cupti/other_client.h"
#include "cupti/spare_modules.h"
#include "os/file.h"
#include "os/system.h"
#include "spool/status_file.h"
#include "trace/lifecycle.h"
#include "warptrace.h"

namespace warptrace::session {
namespace {

constexpr int64_t kLookEvery = 50 * os::kMillisecond, kShortestPause = 20 * os::kMillisecond;
// While the GPU has work, holding costs the program little. But a kernel may be waiting for a held thread, so
// each try lets go. Such kernels come and go in a pipeline, where it takes several brief tries to find none.
constexpr int64_t kDrainsMs[] = {50, 50, 50, 50, 100, 200, 400, 800, 1600, 3200};

struct Request {
  std::string answer_path, spool;
  std::vector<std::string> cupti_folders;

  // The words are those of src/warptrace/attach/job.py.
  void answer(std::string_view word) const {
    os::File file(answer_path, os::File::Mode::kReplace);
    if (file.is_open()) file.write(word);
  }

  bool is_withdrawn() const {
    const auto control = spool::read_control(spool);
    return !control || control->is_over || os::now_ns() >= control->until_ns || !spool::has_follower(spool);
  }

  // False if the request is withdrawn first.
  bool await_cuda() const {
    for (; !is_withdrawn(); os::sleep_ns(kLookEvery)) {
      if (cupti::cuda_has_started()) return true;
    }
    return false;
  }
};

// Returns the answer if it could not.
const char* attach_cupti_safely(const Request& request) {
  using Drain = cupti::DriverHold::Drain;
  cupti::search_first_in(request.cupti_folders);
  if (!cupti::library().usable || cupti::is_attached()) return nullptr;  // the recording tells of the first
  cupti::DriverHold hold;
  for (const int64_t longest_ms : kDrainsMs) {
    // A context that was begun before the watch is made only while the hold is open. Listing waits for a
    // primary one, and the pauses add up to enough for another.
    os::sleep_ns(std::max(kShortestPause, longest_ms * os::kMillisecond / 4));
    cupti::list_contexts();
    if (request.is_withdrawn()) break;
    const Drain drain = hold.drain(longest_ms * os::kMillisecond);
    if (drain == Drain::kUnsupported) return "cannot_drain";
    if (drain != Drain::kIdle) continue;
    cupti::spare_modules::load();  // for leaving
    return cupti::may_subscribe() ? nullptr : "other_profiler";
  }
  return "gpu_busy";
}

void serve(const Request& request) {
  cupti::mark_own_thread();
  if (!spool::read_control(request.spool)) return request.answer("other_version");
  if (!trace::await_no_recording()) return request.answer("already_recorded");
  if (!cupti::cuda_has_started() || trace::forked_from_cuda()) request.answer("no_cuda");
  if (trace::forked_from_cuda() || !request.await_cuda()) return;
  request.answer("starting");
  if (const char* refusal = attach_cupti_safely(request)) return request.answer(refusal);
  if (cupti::other_client::is_present()) return request.answer("other_profiler");
  request.answer(trace::attach_from_outside(request.spool) ? "recording" : "already_recorded");
}

}  // namespace
}  // namespace warptrace::session

// `texts` holds the answer's path, the spool's, and the folders that hold a CUPTI. Each ends with a NUL, and
// an empty one ends the list.
extern "C" WARPTRACE_API void warptrace_attach_from_outside(const char* texts) noexcept {
  using namespace warptrace;
  os::guarded([&] {
    std::vector<std::string> words;
    for (; *texts; texts += strlen(texts) + 1) words.emplace_back(texts);
    const session::Request request{words.at(0), words.at(1), {words.begin() + 2, words.end()}};
    // Not on the loader's thread, whose code the next attachment writes anew.
    os::start_thread("warptrace-start", [request] {
      if (!os::guarded([&] { session::serve(request); })) os::guarded([&] { request.answer("failed"); });
    });
  });
}
