#include "runtime/stored.h"

#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "base/budget.h"
#include "base/check.h"

namespace ragproof {
namespace {

float FromBits(uint32_t bits) {
  float value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

float FromFloat16(uint32_t half) {
  const uint32_t exponent = half >> 10 & 31, fraction = half & 1023;
  const float size = exponent == 0 ? static_cast<float>(fraction) * 0x1p-24f
                                   : FromBits((exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13);
  return half >> 15 ? -size : size;
}

[[noreturn]] void CutShort(const StoredRun& run) {
  throw std::runtime_error(run.path + ": the file is missing or cut short. Fetch or copy it again.");
}

void ReadBytes(const StoredRun& run, void* out, size_t bytes) {
  std::ifstream file(std::filesystem::u8path(run.path), std::ios::binary);
  file.seekg(static_cast<std::streamoff>(run.offset));
  if (!file.read(static_cast<char*>(out), static_cast<std::streamsize>(bytes))) CutShort(run);
}

}  // namespace

void CheckStored(const std::vector<StoredRun>& runs, size_t size) {
  for (const StoredRun& run : runs) {
    Require(run.count <= size, "The stored runs hold more numbers than the tensor.");
    size -= run.count;
    // A pipe or a device has no size, and reading it might never end.
    std::error_code failed;
    const auto length = std::filesystem::file_size(std::filesystem::u8path(run.path), failed);
    const size_t each = run.encoding == Encoding::kFloat32 ? sizeof(float) : sizeof(uint16_t);
    if (failed || run.offset > length || run.count > (length - run.offset) / each) CutShort(run);
  }
  Require(size == 0, "The stored runs hold fewer numbers than the tensor.");
}

void ReadStored(const std::vector<StoredRun>& runs, float* out) {
  for (const StoredRun& run : runs) {
    if (run.encoding == Encoding::kFloat32) {
      ReadBytes(run, out, run.count * sizeof(float));
    } else {
      Buffer<uint16_t> halves(run.count);
      ReadBytes(run, halves.data(), run.count * sizeof(uint16_t));
      for (size_t i = 0; i < run.count; ++i) {
        out[i] = run.encoding == Encoding::kFloat16 ? FromFloat16(halves[i]) : FromBits(uint32_t{halves[i]} << 16);
      }
    }
    out += run.count;
  }
}

}  // namespace ragproof
