#include "base/memory.h"

#include <cstdint>
#include <new>

#include "base/check.h"

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace ragproof {

std::shared_ptr<void> Allocate(size_t bytes) {
#if defined(__linux__)
  constexpr size_t kHugePage = size_t{2} << 20;
  if (bytes >= kHugePage) {
    const size_t mapped = bytes + kHugePage;
    void* base = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED) throw std::bad_alloc();
    void* start = reinterpret_cast<void*>(RoundUp(reinterpret_cast<uintptr_t>(base), kHugePage));
    // Whole huge pages only: advising the tail would round every block up to the next one.
    madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
    return {start, [base, mapped](void*) { munmap(base, mapped); }};
  }
#endif
  constexpr std::align_val_t kCacheLine{64};
  return {::operator new(bytes, kCacheLine), [](void* block) { ::operator delete(block, kCacheLine); }};
}

}  // namespace ragproof
