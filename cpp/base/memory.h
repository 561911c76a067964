#pragma once

#include <cstddef>
#include <memory>

namespace ragproof {

// Uninitialised bytes on a cache-line boundary. Large blocks ask for huge pages, and go back to the system when freed.
std::shared_ptr<void> Allocate(size_t bytes);

// Working memory that only grows, so that a step allocates nothing. Its contents do not survive growth.
class Scratch {
 public:
  template <typename T>
  T* Get(size_t count) {
    if (count * sizeof(T) > bytes_) {
      block_ = Allocate(count * sizeof(T));
      bytes_ = count * sizeof(T);
    }
    return static_cast<T*>(block_.get());
  }

 private:
  std::shared_ptr<void> block_;
  size_t bytes_ = 0;
};

}  // namespace ragproof
