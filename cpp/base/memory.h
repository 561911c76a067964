#pragma once

#include <cstddef>
#include <memory>

namespace ragproof {

// Uninitialised bytes on a cache-line boundary, within the limit of budget.h.
// Large blocks ask for huge pages, and go back to the system when freed.
std::shared_ptr<void> Allocate(size_t count, size_t each = 1);

// All that counts against the limit, but for scratch memory. It is exact while no call runs.
size_t BytesHeld();

// One thread's working memory. It is kept, so that a step allocates nothing. Its contents do not survive growth.
class Scratch {
 public:
  Scratch() = default;
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { Release(); }

  template <typename T>
  T* Get(size_t count) {
    if (count > bytes_ / sizeof(T)) Grow(count, sizeof(T));
    return static_cast<T*>(block_.get());
  }

  // Frees what an unusually large call left with this thread, which must be between calls.
  static void ReleaseLarge();

 private:
  void Grow(size_t count, size_t each);
  void Release();

  std::shared_ptr<void> block_;
  size_t bytes_ = 0;
  Scratch* next_large_ = nullptr;
};

}  // namespace ragproof
