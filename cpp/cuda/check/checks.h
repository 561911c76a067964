// Every kernel against its reference. main.cc runs these on a GPU, and test/native on the emulator.
#pragma once

#include <functional>
#include <string>

#include "cuda/device.h"

namespace ragproof::cuda {

enum class Load {
  // One small batch of odd sizes, edges, ties, zeros and NaNs.
  kAwkward,
  // What an attack step meets. This one is also timed.
  kUsual,
};

struct Outcome {
  // Empty if the kernel agrees with its reference.
  std::string fault;
  // For a whole call: its launches, what it copies, and the wait.
  double device_seconds = 0, cpu_seconds = 0;
};

struct KernelCheck {
  const char* name;
  std::function<Outcome(const std::shared_ptr<Device>&, Load)> run;
};

// The usual load: a batch of photos, a model's input, a patch, and an index.
constexpr size_t kBatch = 16, kInputSide = 224, kPatchSide = 64, kEntries = 100'000, kWidth = 768;
constexpr Extent kPhoto{480, 640};

std::vector<KernelCheck> PixelChecks();
KernelCheck SearchCheck();

inline std::vector<KernelCheck> AllChecks() {
  std::vector<KernelCheck> checks = PixelChecks();
  checks.push_back(SearchCheck());
  return checks;
}

}  // namespace ragproof::cuda
