#include "base/memory.h"

#include <atomic>
#include <cstdint>
#include <new>

#include "base/budget.h"
#include "base/check.h"

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace ragproof {
namespace {

constexpr size_t kLargestKeptScratch = size_t{32} << 20;

std::atomic<size_t> scratch_bytes{0};
thread_local Scratch* first_large = nullptr;

}  // namespace

std::shared_ptr<void> Allocate(size_t count, size_t each) {
  const Reservation room = Reserve(count, each);
  const size_t bytes = count * each;
#if defined(__linux__)
  constexpr size_t kHugePage = size_t{2} << 20;
  if (bytes >= kHugePage) {
    const size_t mapped = bytes + kHugePage;
    void* base = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED) throw std::bad_alloc();
    void* start = reinterpret_cast<void*>(RoundUp(reinterpret_cast<uintptr_t>(base), kHugePage));
    // Whole huge pages only: advising the tail would round every block up to the next one.
    madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
    return {start, [base, mapped, room](void*) { munmap(base, mapped); }};
  }
#endif
  constexpr std::align_val_t kCacheLine{64};
  return {::operator new(bytes, kCacheLine), [room](void* block) { ::operator delete(block, kCacheLine); }};
}

size_t BytesHeld() {
  const size_t scratch = scratch_bytes, all = BytesCharged();
  return all > scratch ? all - scratch : 0;
}

void Scratch::Grow(size_t count, size_t each) {
  Release();
  block_ = Allocate(count, each);
  bytes_ = count * each;
  scratch_bytes += bytes_;
  if (bytes_ <= kLargestKeptScratch) return;
  next_large_ = first_large;
  first_large = this;
}

void Scratch::Release() {
  Scratch** link = &first_large;
  while (*link && *link != this) link = &(*link)->next_large_;
  if (*link) *link = next_large_;
  block_.reset();
  scratch_bytes -= bytes_;
  bytes_ = 0;
}

void Scratch::ReleaseLarge() {
  while (first_large) first_large->Release();
}

}  // namespace ragproof
