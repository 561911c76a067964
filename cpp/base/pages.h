// Large blocks, straight from Linux and on huge pages.
#pragma once

#include <cstddef>

namespace ragproof {

constexpr size_t kHugePage = size_t{2} << 20;

// At least kHugePage bytes, whose values are undefined. Throws std::bad_alloc.
void* TakePages(size_t bytes);
void ReturnPages(void* start, size_t bytes);

}  // namespace ragproof
