#pragma once

#include <string>

#include "base/tensor.h"

namespace ragproof {

// Numbered as in ts/native/addon.ts. All are little-endian.
enum class Encoding { kFloat32 = 0, kFloat16 = 1, kBfloat16 = 2 };

// A run of numbers in a file.
struct StoredRun {
  std::string path;
  size_t offset, count;
  Encoding encoding;
};

// Throws unless the runs hold `size` numbers and lie within their files. It comes before any memory is taken for them.
void CheckStored(const std::vector<StoredRun>& runs, size_t size);

// Reads the runs one after another, as float32. A file is read and not mapped, so overwriting it cannot crash us.
void ReadStored(const std::vector<StoredRun>& runs, float* out);

}  // namespace ragproof
