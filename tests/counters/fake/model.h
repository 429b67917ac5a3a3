// What the fake chip counts, and the images that hold it.
#pragma once

#include <cuda.h>

#include <cmath>
#include <cstdint>

namespace fake {

enum Counter { kDuration, kBlocks, kThreads, kSectors, kInstructions, kHits, kMisses, kCounters };
constexpr int kPassOf[kCounters] = {0, 0, 0, 1, 2, 0, 2};
constexpr int kL2Bytes = 1 << 16;

struct Range {
  double counters[kCounters] = {NAN, NAN, NAN, NAN, NAN, NAN, NAN};
  uint64_t start_ns = 0, end_ns = 0;
};
struct Image {
  size_t ranges;
  Range range[1];  // and as many more as fit
};

// What the driver lets its CUPTI see.
CUcontext current_context();

}  // namespace fake
