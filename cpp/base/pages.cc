#include "base/pages.h"

#if defined(__linux__)

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <mutex>
#include <new>

#include "base/check.h"

namespace ragproof {
namespace {

// Each step of an attack on a large photo wants the blocks that the last one freed, and faulting them in anew costs
// more than filling them. So a few are kept, until a large block of another size is wanted. The system may take their
// pages.
constexpr size_t kLeastSpare = size_t{32} << 20, kMostSpareBytes = size_t{512} << 20;

struct Spares {
  std::mutex mutex;
  struct {
    void* start;
    size_t bytes;
  } blocks[kMostSpareBytes / kLeastSpare];
  size_t count = 0, bytes = 0;
};

// Never destroyed, since a pool thread may free a block while the process exits.
Spares& TheSpares() {
  static Spares& spares = *new Spares;
  return spares;
}

void* TakeSpare(size_t bytes) {
  Spares& spares = TheSpares();
  std::lock_guard lock(spares.mutex);
  for (size_t i = 0; i < spares.count; ++i) {
    if (spares.blocks[i].bytes != bytes) continue;
    void* start = spares.blocks[i].start;
    spares.blocks[i] = spares.blocks[--spares.count];
    spares.bytes -= bytes;
    return start;
  }
  for (size_t i = 0; i < spares.count; ++i) munmap(spares.blocks[i].start, spares.blocks[i].bytes);
  spares.count = spares.bytes = 0;
  return nullptr;
}

bool KeepSpare(void* start, size_t bytes) {
  Spares& spares = TheSpares();
  std::lock_guard lock(spares.mutex);
  if (spares.bytes + bytes > kMostSpareBytes || madvise(start, bytes / kHugePage * kHugePage, MADV_FREE) != 0)
    return false;
  spares.blocks[spares.count++] = {start, bytes};
  spares.bytes += bytes;
  return true;
}

}  // namespace

void* TakePages(size_t bytes) {
  if (void* spare = bytes >= kLeastSpare ? TakeSpare(bytes) : nullptr) return spare;
  const size_t length = RoundUp(bytes, static_cast<size_t>(getpagesize()));
  void* mapped = mmap(nullptr, length + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  char* base = static_cast<char*>(mapped);
  const size_t lead = RoundUp(reinterpret_cast<uintptr_t>(base), kHugePage) - reinterpret_cast<uintptr_t>(base);
  if (lead > 0) munmap(base, lead);
  munmap(base + lead + length, kHugePage - lead);
  // Whole huge pages only: advising the tail would round every block up to the next one.
  madvise(base + lead, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return base + lead;
}

void ReturnPages(void* start, size_t bytes) {
  if (bytes < kLeastSpare || !KeepSpare(start, bytes)) munmap(start, bytes);
}

}  // namespace ragproof

#endif
