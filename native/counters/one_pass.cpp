// Metrics over several runs of the program, one pass in each. Nothing is replayed within a run.
//
// Starting and stopping the profiler costs far more than a launch does, so chosen launches that follow each
// other share a batch. A batch's counters wait in a file for the same batch of the next run.

#include <algorithm>
#include <cstring>
#include <utility>

#include "counters/cache_flusher.h"
#include "counters/calls.h"
#include "counters/files.h"
#include "counters/meter.h"
#include "counters/range_profiler.h"
#include "os/system.h"

namespace warptrace::counters {
namespace {

// The kernel that flushes L2 before each launch takes one too.
constexpr size_t kRangesPerBatch = 512;

// An image has room for a whole batch, and is mostly zeros. This keeps only the blocks that are not.
constexpr size_t kBlock = 256;

std::string pack(Image image) {
  const uint64_t size = image.size();
  std::string packed(os::bytes_of(size));
  image.resize((size + kBlock - 1) / kBlock * kBlock);
  for (uint64_t at = 0; at < size; at += kBlock) {
    if (std::all_of(&image[at], &image[at] + kBlock, [](uint8_t byte) { return !byte; })) continue;
    packed.append(os::bytes_of(at)).append(reinterpret_cast<const char*>(&image[at]), kBlock);
  }
  return packed;
}

Image unpack(std::string_view packed) {
  uint64_t size = 0, at = 0;
  if (packed.size() < sizeof size) return {};
  memcpy(&size, packed.data(), sizeof size);
  Image image(size);
  for (size_t i = sizeof size; i + sizeof at + kBlock <= packed.size(); i += sizeof at + kBlock) {
    memcpy(&at, &packed[i], sizeof at);
    if (at < size) memcpy(&image[at], &packed[i + sizeof at], std::min<uint64_t>(kBlock, size - at));
  }
  return image;
}

class OnePass : public Meter {
 public:
  explicit OnePass(const Site& site)
      : site_(site),
        chip_(chip_of_device(site.device)),
        for_kernels_(chip_.schedule(metrics_on(chip_, site))) {
    // Patching the kernels of a graph as it is launched makes it drop nodes (seen with 13.0).
    Names hardware = for_kernels_.metrics;
    hardware.erase(std::remove_if(hardware.begin(), hardware.end(), is_software_metric), hardware.end());
    for_graphs_ = chip_.schedule(hardware);
    site.journal.write("passes", site.plan.only_graphs ? 0 : for_kernels_.passes);
  }

  bool begin(const Launch& launch) override {
    if (launch.is_graph) rest();
    if (launch.is_graph && site_.plan.only_kernels) return false;
    if (launch.is_graph) site_.journal.write("passes", for_graphs_.passes);
    if (!profiler_) {
      schedule_ = launch.is_graph ? &for_graphs_ : &for_kernels_;
      if (site_.plan.pass >= schedule_->passes || (site_.plan.only_graphs && !launch.is_graph)) return false;
      open_batch(launch);
    }
    if (!launch.is_graph) flusher_->flush(), ++ranges_;
    return true;
  }

  void end(const Launch& launch, bool was_accepted) override {
    if (was_accepted) batch_.push_back({launch, ranges_++});
    if (launch.is_graph || site_.plan.unbatched || ranges_ + 2 > kRangesPerBatch) rest();
  }

  bool is_armed() const override { return profiler_.has_value(); }

  void rest() override {
    if (!profiler_) return;
    const bool is_mixed = profiler_->stop() != std::exchange(ranges_, 0);
    if (site_.plan.pass && earlier_launches_ != launches()) {
      lose("passes_differ");
    } else if (is_mixed) {
      lose("ranges_mixed");
    } else if (site_.plan.pass + 1 < schedule_->passes) {
      const std::string path = path_of(site_.plan.pass + 1);
      int twin = 0;
      while (os::File(path + std::to_string(twin), os::File::Mode::kRead).is_open()) ++twin;
      if (!write_sized_file(path + std::to_string(twin), launches() + '\0' + pack(profiler_->data()))) {
        lose("pass_unwritten");
      }
    } else {
      for (const auto& [launch, range] : batch_) {
        write_values(site_, launch, schedule_->metrics,
                     chip_.evaluate(schedule_->metrics, profiler_->data(), range));
      }
    }
    profiler_.reset();
    batch_.clear();
  }

  void close(bool) override { rest(); }

 private:
  void open_batch(const Launch& first) {
    name_ = std::to_string(std::hash<std::string>()(first.symbol)) + "-" + std::to_string(first.number) +
            "-" + std::to_string(site_.device) + "-" + std::to_string(site_.rank);
    const std::string earlier = site_.plan.pass ? claim_earlier() : "";
    earlier_launches_ = earlier.c_str();
    const Image image =
        unpack(std::string_view(earlier).substr(std::min(earlier.size(), earlier_launches_.size() + 1)));
    if (!flusher_) flusher_.emplace(site_.context, site_.device);
    synchronize();
    profiler_.emplace(site_.context, *schedule_,
                      first.is_graph ? RangeProfiler::Mode::kOneRange : RangeProfiler::Mode::kEachKernel,
                      first.is_graph ? 1 : kRangesPerBatch, site_.plan.pass, image);
    if (first.is_graph) flusher_->flush();
    profiler_->start();
  }

  // Processes that do just the same have batches of one name. Each takes one file.
  std::string claim_earlier() const {
    constexpr int kMostTwins = 256;
    const std::string own = path_of(site_.plan.pass) + "taken" + std::to_string(os::process_id());
    for (int twin = 0; twin < kMostTwins; ++twin) {
      if (!os::rename_file(path_of(site_.plan.pass) + std::to_string(twin), own)) continue;
      const std::string content = read_sized_file(own);
      os::remove_file(own);
      return content;
    }
    return "";
  }

  std::string path_of(size_t pass) const {
    return site_.plan.folder + name_ + "-" + std::to_string(pass) + ".pass";
  }

  std::string launches() const {
    std::string text;
    for (const auto& [launch, range] : batch_)
      text += launch.symbol + " " + std::to_string(launch.number) + " " + std::to_string(range) + "\n";
    return text;
  }

  // The last pass finds the earlier ones lacking, and so counts each launch once.
  void lose(const char* why) {
    const bool is_last = site_.plan.pass + 1 == schedule_->passes;
    if (!batch_.empty()) site_.journal.write("lost", is_last ? batch_.size() : 0, why);
  }

  const Site site_;
  Chip chip_;
  Schedule for_kernels_, for_graphs_;
  const Schedule* schedule_ = nullptr;
  std::optional<CacheFlusher> flusher_;
  std::optional<RangeProfiler> profiler_;
  std::vector<std::pair<Launch, size_t>> batch_;  // each with its range
  size_t ranges_ = 0;
  std::string name_, earlier_launches_;
};

}  // namespace

std::unique_ptr<Meter> make_one_pass(const Site& site) { return std::make_unique<OnePass>(site); }

}  // namespace warptrace::counters
