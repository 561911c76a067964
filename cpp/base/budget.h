// Every block whose size an argument decides is counted against one limit. Linux grants memory that it does not have,
// and kills the process that touches it, so a request has to be refused before it reaches the system.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace ragproof {

// RAGPROOF_MEMORY_MB, or else nine tenths of what the machine or its container has. It is read once.
size_t MemoryLimit();
size_t BytesCharged();

// Counts `count` items of `each` bytes, and returns their product. Throws if that would pass the limit.
size_t Charge(size_t count, size_t each);
void Refund(size_t bytes);

// For memory that a library allocates: a charge that lasts as long as the last copy of the result.
using Reservation = std::shared_ptr<void>;
[[nodiscard]] Reservation Reserve(size_t count, size_t each);

template <typename T>
struct Counted {
  using value_type = T;

  Counted() = default;
  template <typename Other>
  Counted(const Counted<Other>&) {}

  T* allocate(size_t count) {
    const size_t bytes = Charge(count, sizeof(T));
    try {
      return std::allocator<T>().allocate(count);
    } catch (...) {
      Refund(bytes);
      throw;
    }
  }
  void deallocate(T* values, size_t count) {
    std::allocator<T>().deallocate(values, count);
    Refund(count * sizeof(T));
  }
  bool operator==(const Counted&) const { return true; }
  bool operator!=(const Counted&) const { return false; }
};

template <typename T>
using Buffer = std::vector<T, Counted<T>>;

}  // namespace ragproof
