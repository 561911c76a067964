#include "cuda/emulator.h"

#include <cstring>
#include <map>
#include <mutex>
#include <stdexcept>

#include "base/memory.h"
#include "base/parallel.h"

namespace ragproof::cuda {
namespace {

constexpr int kPoison = 0xff;

struct HostBlock {
  unsigned index;
  bool reversed;

  template <typename Phase>
  void Each(Phase phase) const {
    for (unsigned i = 0; i < kThreads; ++i) phase(reversed ? kThreads - 1 - i : i);
  }
};

[[noreturn]] void Fail(const char* cause) { throw std::runtime_error(std::string(kFault) + cause); }

class Emulator : public Backend {
 public:
  explicit Emulator(const Emulation& emulation) : emulation_(emulation) {}

  std::string Name() const override { return "an emulated GPU"; }
  void* Stream() override { return nullptr; }

  Memory Room() override {
    const std::lock_guard lock(mutex_);
    return {emulation_.memory - held_, emulation_.memory};
  }

  void* Allocate(size_t bytes) override {
    Finish();
    if (bytes > Room().free) Fail("out of memory (emulated)");
    const std::shared_ptr<void> data = ragproof::Allocate(bytes);
    std::memset(data.get(), kPoison, bytes);
    const std::lock_guard lock(mutex_);
    blocks_[AddressOf(data.get())] = {data, bytes};
    held_ += bytes;
    return data.get();
  }

  void Free(void* block) noexcept override {
    const std::lock_guard lock(mutex_);
    const auto found = blocks_.find(AddressOf(block));
    held_ -= found->second.bytes;
    blocks_.erase(found);
  }

  void Upload(const void* host, size_t bytes, void* device) override {
    CheckHeld(device, bytes);
    std::memcpy(device, host, bytes);
  }

  void Download(const void* device, size_t bytes, void* host) override {
    CheckHeld(device, bytes);
    std::memcpy(host, device, bytes);
  }

  void Zero(void* device, size_t bytes) override {
    CheckHeld(device, bytes);
    std::memset(device, 0, bytes);
  }

  void Launch(const AnyGrid& any) override {
    ++launches_;
    std::visit([this](const auto& grid) { Run(grid); }, any);
  }

  void Finish() override {
    if (launches_ > emulation_.launches) Fail("an illegal memory access was encountered (emulated)");
  }

 private:
  struct Held {
    std::shared_ptr<void> data;
    size_t bytes;
  };

  static uintptr_t AddressOf(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

  void CheckHeld(const void* start, size_t bytes) {
    Finish();
    const std::lock_guard lock(mutex_);
    auto block = blocks_.upper_bound(AddressOf(start));
    if (block == blocks_.begin()) Fail("invalid argument (emulated)");
    --block;
    if (AddressOf(start) + bytes > block->first + block->second.bytes) Fail("invalid argument (emulated)");
  }

  template <typename Kernel>
  void Run(const Grid<Kernel>& grid) {
    if (grid.count == 0 || grid.blocks_each == 0) Fail("invalid configuration argument (emulated)");
    CheckHeld(grid.items, grid.count * sizeof(*grid.items));
    ParallelRuns(size_t{grid.count} * grid.blocks_each, 16, [&](size_t begin, size_t end) {
      for (size_t at = begin; at < end; ++at) {
        typename Kernel::Shared shared;
        std::memset(&shared, kPoison, sizeof shared);
        const HostBlock block{static_cast<unsigned>(at % grid.blocks_each), emulation_.reversed};
        Kernel::Run(block, grid.items[at / grid.blocks_each], shared);
      }
    });
  }

  const Emulation emulation_;
  size_t launches_ = 0;
  std::mutex mutex_;
  std::map<uintptr_t, Held> blocks_;
  size_t held_ = 0;
};

}  // namespace

std::shared_ptr<Backend> Emulate(const Emulation& emulation) { return std::make_shared<Emulator>(emulation); }

}  // namespace ragproof::cuda
