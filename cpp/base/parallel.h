#pragma once

#include <cstddef>
#include <functional>

namespace ragproof {

// The number of threads that share one loop, the caller included. It holds for the whole process.
void SetThreadCount(size_t count);
size_t ThreadCount();

// How many threads a loop that began here could count on: all of them, or within another loop only its own.
size_t ThreadsAtHand();

// Calls body(0) to body(count - 1), and rethrows the first exception.
//
// Loops nest, and idle threads join the outermost loop that has work left. So a batch runs one image a thread while it
// can, and its last image spreads over all of them. No result may depend on which thread ran an index.
void ParallelFor(size_t count, const std::function<void(size_t)>& body);

// The same over [0, size) in runs of `grain`: body(begin, end). The runs are the same for any number of threads.
void ParallelRuns(size_t size, size_t grain, const std::function<void(size_t, size_t)>& body);

}  // namespace ragproof
