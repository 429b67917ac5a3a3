#include "trace/recorder.h"

#include <cstdlib>
#include <utility>

#include "counters/collector.h"
#include "cupti/broker.h"
#include "cupti/driver.h"
#include "cupti/other_client.h"
#include "stacks/launch_stacks.h"
#include "trace/final_hold.h"
#include "trace/lifecycle.h"

namespace warptrace::trace {
namespace {

using os::kMillisecond;
using os::kSecond;

constexpr int64_t kTick = 10 * kMillisecond;
constexpr int64_t kControlPeriod = 50 * kMillisecond;
// About what a kill can lose. A flush takes 0.2 ms.
constexpr int64_t kFlushPeriod = 100 * kMillisecond;
// A program may exit with work in flight, or after a fault that means it will never finish.
constexpr int64_t kWaitForWorkAtExit = 2 * kSecond;
constexpr int64_t kWaitForWorkAtDetach = 30 * kSecond;
// With the wait for work, this fits in the ten seconds that usually follow SIGTERM.
constexpr int64_t kWaitForDisk = 4 * kSecond;
constexpr int64_t kWaitForAnswer = 5 * kSecond;

void finish_current_at_exit() {
  if (Recorder* current = recorder()) current->finish(Recorder::Ending::kProcessExit);
}

}  // namespace

Recorder::Recorder(Settings settings)
    : Recording(!settings.graph_scopes),
      settings_(std::move(settings)),
      status_(settings_.spool),
      writer_(status_, pool_, settings_),
      tracer_(settings_, status_, pool_, writer_) {
  if (settings_.sample_period_ns) sampler_.emplace(settings_, status_, writer_, tracer_);
  poll_control();
  move_window();
}

void Recorder::start_threads() {
  os::start_thread("warptrace-write", [this] { writer_.run(); });
  os::start_thread("warptrace", [this] { run(); });
  os::wait_until(kWaitForAnswer, [this] { return own_thread_ != 0; });
}

void Recorder::attach_cupti(bool cuda_has_started) noexcept {
  auto absent = CuptiState::kAbsent;
  if (!cupti_state_.compare_exchange_strong(absent, CuptiState::kAttaching)) return;
  status_.raise(spool::kCudaStarted);
  status_.save();  // if the process now dies, the ledger must know that it had started CUDA
  bool attached = false;
  const bool got_through = os::guarded([&] {
    if (const int64_t now_ns = os::now_ns(); sampler_)
      writer_.post(spool::Window{now_ns, now_ns, false, spool::Pause::kBeforeSamples});
    attached = tracer_.prepare(own_thread_);
    if (!attached) return;
    cupti::other_client::start_sharing(cuda_has_started, on_other_client);
    if (sampler_ && !cuda_has_started && sampler_->prepare_to_detach()) return;
    if (cupti::other_client::is_tracing()) {
      tracer_.postpone_attaching();
    } else {
      attached = tracer_.attach() && tracer_.choose_calls(cuda_has_started);
    }
    if (!attached) return;
    counters::attach_if_asked(status_);
    listen_for_launches();
    if (settings_.is_from_outside) FinalHold::prepare(writer_.graph_use());
    set_recording(window_changes_ % 2);
  });
  if (!got_through) status_.raise(spool::kInternalError);
  if (!attached) cupti::other_client::stop_sharing();
  cupti_state_ = attached ? CuptiState::kAttached : CuptiState::kFailed;
  if (attached && cupti::other_client::is_tracing()) ask_and_wait();
}

void Recorder::follow_graph_nodes() noexcept {
  wants_graph_nodes_ = true;
  if (cupti_state_ != CuptiState::kAbsent) ask_and_wait();
}

void Recorder::on_profiler_call(CUpti_CallbackId id, const void* data) {
  Recorder* self = recorder();
  if (!self || static_cast<const CUpti_CallbackData*>(data)->callbackSite != CUPTI_API_EXIT) return;
  self->profiler_call_ = id == CUPTI_DRIVER_TRACE_CBID_cuProfilerStart ? Override::kOpen : Override::kClosed;
  self->ask_and_wait();
}

void Recorder::on_other_client() {
  Recorder* self = recorder();
  if (self && self->cupti_state_ != CuptiState::kAbsent) self->ask_and_wait();
}

void Recorder::ask_and_wait() {
  const uint64_t question = ++asked_;
  doorbell_.ring();
  os::wait_until(kWaitForAnswer, [&] { return answered_ >= question || is_ending(); });
}

void Recorder::begin_ending(Ending ending) {
  auto none = Ending::kNone;
  ending_.compare_exchange_strong(none, ending);
}

void Recorder::finish(Ending ending) noexcept {
  finishing_thread_ = os::thread_id();
  if (ending == Ending::kProcessExit) is_exiting_ = true;
  begin_ending(ending);
  doorbell_.ring();
  const int64_t wait_for_work = ending == Ending::kDetach ? kWaitForWorkAtDetach : kWaitForWorkAtExit;
  os::wait_until(wait_for_work + kWaitForDisk, [this] { return writer_.has_finished(); });
}

void Recorder::close_files_after_fork() noexcept {
  status_.release();
  writer_.close_files_after_fork();
}

void Recorder::run() noexcept {
  cupti::mark_own_thread();
  own_thread_ = os::thread_id();
  while (!is_ending()) {
    doorbell_.wait(kTick);
    if (cupti_state_ == CuptiState::kAttaching) continue;
    if (!os::guarded([this] { tick(); })) status_.raise(spool::kInternalError);
  }
  if (!os::guarded([this] { wind_up(); })) status_.raise(spool::kInternalError);
  os::guarded(
      [this] { writer_.post(Checkpoint{os::now_ns(), control_.generation, window_changes_, true, true}); });
  if (ending_ == Ending::kDetach && os::wait_until(kWaitForDisk, [this] { return writer_.has_finished(); })) {
    pool_.free_spares();
  }
}

void Recorder::tick() {
  const uint64_t question = asked_;
  const int64_t now = os::monotonic_ns();
  if (now - polled_ns_ >= kControlPeriod) poll_control();
  // The window stays open meanwhile: a graph that ran untraced would keep CUPTI attached.
  if (settings_.is_from_outside && (is_abandoned_ || !is_asked_to_record(os::now_ns())))
    return begin_ending(Ending::kDetach);
  // The program did not ask for this and may be busy, so CUPTI is switched off but left attached.
  if (control_.is_over) return begin_ending(Ending::kSessionOver);
  const bool was_open = window_changes_ % 2;
  const bool was_yielding = std::exchange(yields_, is_attached() && cupti::other_client::is_tracing());
  if (was_yielding && !yields_) {
    tracer_.resume();
    listen_for_launches();
  }
  move_window();
  if (is_attached()) set_recording(window_changes_ % 2);
  if (yields_) {
    yield_to_other_client();
  } else if (is_attached()) {
    listen_as_asked();
    describe_devices();
  }
  answered_ = question;
  // The host sampler follows cudaProfilerStart too, and must hear of it at once.
  if (status_.set(spool::kStartedByProgram, profiler_call_ == Override::kOpen)) status_.save();

  // Whoever stopped the recording from outside wants to read it now.
  const bool was_stopped = was_open && window_changes_ % 2 == 0 && profiler_call_ == Override::kNone &&
                           pause_ == spool::Pause::kAsked;
  if (was_stopped && is_attached()) tracer_.wait_for_work(kWaitForWorkAtExit);
  if (was_stopped || control_.generation != acknowledged_generation_ || now - flushed_ns_ >= kFlushPeriod) {
    checkpoint(was_stopped);
  }
}

void Recorder::poll_control() {
  polled_ns_ = os::monotonic_ns();
  is_abandoned_ = settings_.is_from_outside && !spool::has_follower(settings_.spool);
  const auto control = spool::read_control(settings_.spool);
  if (!control || control->generation == control_.generation) return;
  control_ = *control;
  profiler_call_ = Override::kNone;  // the latest word counts
}

bool Recorder::is_asked_to_record(int64_t now_ns) const {
  const Override call = profiler_call_;
  return call == Override::kNone ? control_.from_ns <= now_ns && now_ns < control_.until_ns
                                 : call == Override::kOpen;
}

void Recorder::move_window() {
  if (sampler_ && !(is_attached() && sampler_->is_ready())) return;
  spool::Window window{os::now_ns()};
  const bool is_asked = settings_.is_from_outside || is_asked_to_record(window.start_ns);
  const bool was_open = window_changes_ % 2;
  window.is_open = is_asked && !yields_ && (!sampler_ || sampler_->should_be_open(was_open, window.start_ns));
  window.why = is_asked && yields_    ? spool::Pause::kOtherProfiler
               : is_asked && sampler_ ? spool::Pause::kBetweenSamples
                                      : spool::Pause::kAsked;
  if (window.is_open ? was_open : !was_open && pause_ == window.why) return;
  if (!sampler_ || (!was_open && !window.is_open)) {
    window_changes_ += was_open || window.is_open;
    if (is_attached()) set_recording(window.is_open);
    window.end_ns = os::now_ns();
  } else if (was_open) {
    window.start_ns = window.end_ns = sampler_->close();
    ++window_changes_;
  } else {
    const bool was_detached = !tracer_.is_attached();
    const auto opened_ns = cupti::cuda_has_started() ? sampler_->open() : std::nullopt;
    if (!opened_ns) return;
    window.end_ns = *opened_ns;
    ++window_changes_;
    if (was_detached) listen_for_launches();
    // Handlers run last to first, and CUPTI has only now added its own.
    if (was_detached && !std::exchange(exits_before_cupti_, true)) std::atexit(finish_current_at_exit);
  }
  pause_ = window.why;
  writer_.post(window);
}

void Recorder::set_recording(bool is_on) {
  if (!is_on) kernel_lines_.pause();
  tracer_.set_recording(is_on);
  if (is_on && settings_.kernel_lines && !tracer_.is_lost() && !kernel_lines_.listen_if_due())
    status_.raise(spool::kNoSubscriber);
}

void Recorder::yield_to_other_client() {
  tracer_.yield(!counters::forbids_flushing());
  // Counters hold objects of CUPTI's, which finalizing would free.
  if (const uint32_t thread = cupti::other_client::take_finalize_request();
      thread && !counters::is_collecting())
    tracer_.finalize_for_client(thread);
}

bool Recorder::listen_for_profiler_calls() {
  const auto listen_for = [](CUpti_CallbackId call) {
    return cupti::listen(CUPTI_CB_DOMAIN_DRIVER_API, call, on_profiler_call);
  };
  return !settings_.obey_profiler_calls || (listen_for(CUPTI_DRIVER_TRACE_CBID_cuProfilerStart) &&
                                            listen_for(CUPTI_DRIVER_TRACE_CBID_cuProfilerStop));
}

void Recorder::listen_for_launches() {
  if (!listen_for_profiler_calls() || !stacks::listen_if_asked()) status_.raise(spool::kNoSubscriber);
  // Between samples the captures would go unseen anyway.
  listens_for_graph_nodes_ = !settings_.graph_scopes || (sampler_ && sampler_->detaches());
  if (!listens_for_graph_nodes_ && !writer_.listen_for_dependencies()) status_.raise(spool::kNoSubscriber);
  listen_as_asked();
}

void Recorder::listen_as_asked() {
  if (!wants_graph_nodes_ || listens_for_graph_nodes_ || tracer_.is_lost() || !tracer_.is_attached()) return;
  listens_for_graph_nodes_ = true;
  if (!listen_for_graph_nodes()) status_.raise(spool::kNoSubscriber);
}

void Recorder::describe_devices() {
  if (has_described_devices_) return;
  for (const spool::Device& device : cupti::describe_devices()) {
    writer_.post(device);
    has_described_devices_ = true;
  }
  if (has_described_devices_) tracer_.count_pages_if_asked();
}

void Recorder::checkpoint(bool ends_segment) {
  flushed_ns_ = os::monotonic_ns();
  acknowledged_generation_ = control_.generation;
  const int64_t observed_ns = is_attached() && !counters::forbids_flushing() ? tracer_.flush() : os::now_ns();
  writer_.post(Checkpoint{observed_ns, control_.generation, window_changes_, ends_segment, false,
                          is_attached() ? tracer_.context_if_ours() : nullptr});
}

void Recorder::wind_up() {
  os::wait_until(kWaitForAnswer, [this] { return cupti_state_ != CuptiState::kAttaching; });
  auto absent = CuptiState::kAbsent;
  if (cupti_state_.compare_exchange_strong(absent, CuptiState::kFailed) && cupti::cuda_has_started() &&
      !forked_from_cuda()) {
    status_.raise(spool::kCudaStarted | spool::kNotInjected);
  }
  counters::finish();
  cupti::other_client::stop_sharing();
  if (!is_attached()) return;
  if (!yields_) describe_devices();
  tracer_.flush();
  const bool is_detach = ending_ == Ending::kDetach;
  // While work is still traced: a thread may be waiting inside a call for that work.
  if (is_detach && tracer_.is_attached() && !tracer_.is_lost() && cupti::library().detaches_safely())
    cupti::watch_calls();
  std::optional<FinalHold> hold;
  if (is_detach && settings_.is_from_outside && tracer_.is_attached())
    hold.emplace(tracer_, writer_.graph_use(), is_exiting_);
  // Other threads may still be launching. With the window shut, the work in flight comes to an end.
  const int64_t closing_ns = os::now_ns();
  set_recording(false);
  writer_.post(spool::Window{closing_ns, INT64_MAX, false});
  tracer_.wait_for_work(is_detach && !hold ? kWaitForWorkAtDetach : kWaitForWorkAtExit);
  if (hold) return hold->detach();
  tracer_.flush_for_the_last_time();
  if (is_detach) tracer_.detach_in_lull(finishing_thread_);
}

}  // namespace warptrace::trace
