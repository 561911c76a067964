#include "base/budget.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "base/check.h"

#if defined(__linux__)
#include <sys/sysinfo.h>
#elif !defined(_WIN32)
#include <unistd.h>
#endif

namespace ragproof {
namespace {

constexpr size_t kMegabyte = 1'000'000, kMostBytes = SIZE_MAX / 2;

std::atomic<size_t> charged{0};

size_t MachineBytes() {
#if defined(__linux__)
  struct sysinfo machine;
  size_t least = sysinfo(&machine) == 0 ? (machine.totalram + machine.totalswap) * machine.mem_unit : kMostBytes;
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    std::FILE* file = std::fopen(path, "r");
    if (!file) continue;
    size_t container;
    if (std::fscanf(file, "%zu", &container) == 1) least = std::min(least, container);
    std::fclose(file);
  }
  return least;
#elif defined(_WIN32)
  // Windows refuses what it cannot back.
  return kMostBytes;
#else
  return static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
#endif
}

size_t FindLimit() {
  const char* given = std::getenv("RAGPROOF_MEMORY_MB");
  if (!given || !*given) return MachineBytes() / 10 * 9;
  char* end;
  const long long megabytes = std::strtoll(given, &end, 10);
  Require(!*end && megabytes > 0, "Expected a whole number of megabytes above 0 for RAGPROOF_MEMORY_MB.");
  return std::min(static_cast<size_t>(megabytes), kMostBytes / kMegabyte) * kMegabyte;
}

[[noreturn]] void Refuse(double wanted, size_t used) {
  char message[256];
  std::snprintf(message, sizeof message,
                "Not enough memory: this needs %.1f MB more, and %zu of the %zu MB allowed are in use. "
                "Use smaller inputs, or raise RAGPROOF_MEMORY_MB.",
                wanted / kMegabyte, used / kMegabyte, MemoryLimit() / kMegabyte);
  throw std::runtime_error(message);
}

}  // namespace

size_t MemoryLimit() {
  static const size_t limit = FindLimit();
  return limit;
}

size_t BytesCharged() { return charged; }

size_t Charge(size_t count, size_t each) {
  size_t used = charged;
  do {
    if (each > 0 && count > (MemoryLimit() - used) / each) {
      Refuse(static_cast<double>(count) * static_cast<double>(each), used);
    }
  } while (!charged.compare_exchange_weak(used, used + count * each));
  return count * each;
}

void Refund(size_t bytes) { charged -= bytes; }

Reservation Reserve(size_t count, size_t each) {
  return {nullptr, [bytes = Charge(count, each)](void*) { Refund(bytes); }};
}

}  // namespace ragproof
