#include "base/memory.h"

#include <atomic>
#include <new>

#include "base/budget.h"
#include "base/check.h"
#include "base/pages.h"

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
  if (bytes >= kHugePage) return {TakePages(bytes), [bytes, room](void* start) { ReturnPages(start, bytes); }};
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
