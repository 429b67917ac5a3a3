// One recording of one process. Its own thread makes every change to CUPTI, so that no lock of ours is ever
// held across a CUPTI call; the program's threads ask it, and wait a bounded time.
#pragma once

#include <atomic>
#include <optional>

#include "core/recording.h"
#include "os/system.h"
#include "stacks/kernel_lines.h"
#include "trace/activity_tracer.h"
#include "trace/sampler.h"

namespace warptrace::trace {

class Recorder final : public core::Recording {
 public:
  // Throws std::system_error if the spool cannot be written.
  explicit Recorder(Settings settings);
  // Starts recording marks. From here on it must never be deleted: CUPTI and threads may point to it.
  void start_threads();

  // Starts recording GPU work too. Call it from the driver's injection, or once CUDA has started.
  void attach_cupti(bool cuda_has_started) noexcept;
  // Writes everything out. A signal handler may call it.
  enum class Ending { kNone, kProcessExit, kSessionOver, kDetach };
  void finish(Ending ending) noexcept;
  void close_files_after_fork() noexcept;

  bool is_ending() const { return ending_.load(std::memory_order_relaxed) != Ending::kNone; }
  bool has_finished() const { return writer_.has_finished(); }
  void follow_graph_nodes() noexcept override;
  const Settings& settings() const { return settings_; }

 private:
  static void on_profiler_call(CUpti_CallbackId id, const void* data);
  static void on_other_client();

  void begin_ending(Ending ending);
  void run() noexcept;
  void tick();
  void wind_up();
  void ask_and_wait();
  void poll_control();
  bool is_asked_to_record(int64_t now_ns) const;
  void move_window();
  void set_recording(bool is_on);
  bool listen_for_profiler_calls();
  void yield_to_other_client();
  void listen_for_launches();
  void listen_as_asked();
  void describe_devices();
  void checkpoint(bool ends_segment);
  bool is_attached() const { return cupti_state_ == CuptiState::kAttached; }

  const Settings settings_;
  spool::StatusFile status_;
  BufferPool pool_;
  Writer writer_;
  ActivityTracer tracer_;

  enum class CuptiState { kAbsent, kAttaching, kAttached, kFailed };
  std::atomic<CuptiState> cupti_state_{CuptiState::kAbsent};
  std::atomic<uint32_t> own_thread_{0}, finishing_thread_{0};
  std::atomic<Ending> ending_{Ending::kNone};
  std::atomic<bool> is_exiting_{false};
  enum class Override { kNone, kOpen, kClosed };
  std::atomic<Override> profiler_call_{Override::kNone};
  std::atomic<uint64_t> asked_{0}, answered_{0};
  os::Doorbell doorbell_;

  // For the recorder's own thread.
  spool::Control control_{spool::kVersion, 0, 0, INT64_MAX, false};
  std::optional<Sampler> sampler_;
  stacks::KernelLines kernel_lines_;
  std::optional<spool::Pause> pause_;
  int64_t polled_ns_ = 0, flushed_ns_ = 0, acknowledged_generation_ = 0;
  bool listens_for_graph_nodes_ = false, has_described_devices_ = false, exits_before_cupti_ = false;
  bool is_abandoned_ = false;  // by the `warptrace attach` that began it
  bool yields_ = false;        // to the program's own CUPTI client
};

}  // namespace warptrace::trace
