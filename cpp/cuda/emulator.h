#pragma once

#include <memory>

#include "cuda/backend.h"

namespace ragproof::cuda {

struct Emulation {
  // Allocations beyond this many bytes fail, as a card's do.
  size_t memory = SIZE_MAX;
  // After this many launches every call fails, as after an illegal address.
  size_t launches = SIZE_MAX;
  // Runs each block's threads from the last to the first. A kernel that lacks a barrier then gives another result.
  bool reversed = false;
};

// Runs the kernels on the host. New memory, a block's shared memory included, starts as NaNs.
std::shared_ptr<Backend> Emulate(const Emulation& emulation);

}  // namespace ragproof::cuda
