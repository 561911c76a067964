// Runs the same jobs on a device and through their references, and compares all that they wrote.
#pragma once

#include <chrono>
#include <cmath>
#include <random>

#include "cuda/check/checks.h"
#include "cuda/site.h"

namespace ragproof::cuda {

// The best of up to 20 calls, or of those that fit in half a second.
template <typename Call>
double Seconds(Call call) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::milliseconds(500);
  double best = INFINITY;
  for (int i = 0; i < 20 && (i < 2 || Clock::now() < deadline); ++i) {
    const auto start = Clock::now();
    call();
    best = std::min(best, std::chrono::duration<double>(Clock::now() - start).count());
  }
  return best;
}

// Seeded arguments, on a device or on the host. Two of these that are asked the same give the same values.
class Arguments {
 public:
  explicit Arguments(std::shared_ptr<Device> device) : device_(std::move(device)) {}

  // Every `gap`-th one is 0.
  uint8_t* Levels(size_t n, size_t gap = SIZE_MAX) {
    const Tensor host(DataType::kUint8, {static_cast<int64_t>(n)});
    uint8_t* levels = host.levels();
    for (size_t i = 0; i < n; ++i) levels[i] = (i + 1) % gap == 0 ? 0 : static_cast<uint8_t>(random_());
    return Place(host).levels(device_.get());
  }

  // From `low` to `high`, but for the second, which is `odd` if that is given.
  float* Floats(size_t n, float low = -1, float high = 1, std::optional<float> odd = std::nullopt) {
    const Tensor host(DataType::kFloat32, {static_cast<int64_t>(n)});
    float* floats = host.floats();
    for (size_t i = 0; i < n; ++i) floats[i] = low + (high - low) * static_cast<float>(random_() >> 8) * 0x1p-24f;
    if (odd && n > 1) floats[1] = *odd;
    return Place(host).floats(device_.get());
  }

  // As they now stand. Outputs start as noise, so one that is left unwritten shows, and so does a changed input.
  std::vector<Tensor> Read() const {
    std::vector<Tensor> read;
    for (const Tensor& tensor : tensors_) read.push_back(device_ ? Work(device_).Download(tensor) : tensor);
    return read;
  }

 private:
  const Tensor& Place(const Tensor& host) { return tensors_.emplace_back(device_ ? Work(device_).Upload(host) : host); }

  std::shared_ptr<Device> device_;
  std::mt19937 random_{1};
  std::vector<Tensor> tensors_;
};

// The first value that differs by more than `tolerance` times the largest. A NaN matches only a NaN.
template <typename T>
std::string Difference(const T* actual, const T* expected, size_t n, double tolerance) {
  double largest = 0;
  for (size_t i = 0; i < n; ++i) {
    if (std::isfinite(1.0 * expected[i])) largest = std::max(largest, std::abs(1.0 * expected[i]));
  }
  for (size_t i = 0; i < n; ++i) {
    const double a = actual[i], b = expected[i];
    if (a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= tolerance * largest) continue;
    return "value " + std::to_string(i) + " is " + std::to_string(a) + ", not " + std::to_string(b);
  }
  return "";
}

template <typename Job>
constexpr bool kSums = std::is_same_v<decltype(std::declval<Job>().Run()), double>;

template <typename Job>
std::vector<double> RunAt(const std::shared_ptr<Device>& device, const std::vector<Job>& jobs) {
  Site site(device);
  if constexpr (kSums<Job>) {
    return site.Sums(jobs);
  } else {
    return site.Run(jobs), std::vector<double>();
  }
}

// make(arguments, load) gives the jobs, and reference(job) does one and gives any sum. Levels must be equal.
template <typename Make, typename Reference>
KernelCheck Trial(const char* name, double tolerance, Make make, Reference reference) {
  return {name, [=](const std::shared_ptr<Device>& device, Load load) -> Outcome {
            Arguments there(device), here(nullptr);
            const auto jobs = make(there, load), plain = make(here, load);
            const std::vector<double> sums = RunAt(device, jobs);
            for (size_t i = 0; i < plain.size(); ++i) {
              if constexpr (kSums<typename decltype(plain)::value_type>) {
                const double sum = reference(plain[i]);
                const std::string fault = Difference(&sums.at(i), &sum, 1, 1e-9);
                if (!fault.empty()) return {"the sum of job " + std::to_string(i) + ": " + fault};
              } else {
                reference(plain[i]);
              }
            }
            const std::vector<Tensor> actual = there.Read(), expected = here.Read();
            for (size_t i = 0; i < actual.size(); ++i) {
              const Tensor &a = actual[i], &b = expected[i];
              const std::string fault = a.type() == DataType::kUint8
                                            ? Difference(a.levels(), b.levels(), a.size(), 0)
                                            : Difference(a.floats(), b.floats(), a.size(), tolerance);
              if (!fault.empty()) return {"argument " + std::to_string(i) + ": " + fault};
            }
            if (load == Load::kAwkward) return {};
            return {"", Seconds([&] { RunAt(device, jobs); }), Seconds([&] { RunAt(nullptr, plain); })};
          }};
}

// For a kernel whose CPU code is plain enough to be its reference.
template <typename Make>
KernelCheck Trial(const char* name, double tolerance, Make make) {
  return Trial(name, tolerance, make, [](const auto& job) { return job.Run(); });
}

}  // namespace ragproof::cuda
