#include <gtest/gtest.h>

#include "cuda/check/checks.h"
#include "cuda/emulator.h"
#include "cuda/site.h"
#include "forwarding.h"
#include "index/memory_index.h"
#include "samples.h"

namespace ragproof::cuda {
namespace {

std::shared_ptr<Device> Emulated(const Emulation& emulation = {}) {
  return std::make_shared<Device>(Emulate(emulation));
}

template <typename Call>
std::string FaultOf(Call call) {
  try {
    call();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "";
}

Tensor TensorOf(const Floats& values, Shape shape) {
  const Tensor tensor(DataType::kFloat32, std::move(shape));
  std::copy(values.begin(), values.end(), tensor.floats());
  return tensor;
}

TEST(EmulatedGpu, EveryKernelAgreesWithItsReferenceInEitherOrderOfThreads) {
  for (const bool reversed : {false, true}) {
    const auto device = Emulated({SIZE_MAX, SIZE_MAX, reversed});
    for (const KernelCheck& check : AllChecks()) {
      const size_t before = device->usage().launches;
      EXPECT_EQ(check.run(device, Load::kAwkward).fault, "") << check.name << (reversed ? ", reversed" : "");
      EXPECT_GT(device->usage().launches, before) << check.name;
    }
  }
}

// A GPU that accepts every launch and does nothing.
struct Idle : Forwarding {
  void Launch(const AnyGrid&) override {}
};

TEST(EmulatedGpu, EveryCheckFailsAKernelThatDidNotRun) {
  const auto device = std::make_shared<Device>(std::make_shared<Idle>());
  for (const KernelCheck& check : AllChecks()) EXPECT_NE(check.run(device, Load::kAwkward).fault, "") << check.name;
}

TEST(EmulatedGpu, RunningOutOfMemoryLeavesNothingHeldAndTheDeviceUsable) {
  const auto device = Emulated({1000});
  EXPECT_EQ(FaultOf([&] {
              Work work(device);
              work.Scratch<uint8_t>(600);
              work.New(DataType::kFloat16, {300});
            }),
            "GPU: out of memory (emulated)");
  EXPECT_EQ(device->usage().held, 0u);
  EXPECT_EQ(Work(device).New(DataType::kFloat16, {500}).bytes(), 1000u);
}

TEST(EmulatedGpu, AFaultIsThrownByItsCallAndEveryLaterOne) {
  const auto device = Emulated({SIZE_MAX, 0});
  const auto copy = [&] {
    Site site(device);
    site.Run(std::vector{CopyJob{site.NewLevels({4}), 4, site.NewLevels({4})}});
  };
  for (int call = 0; call < 2; ++call)
    EXPECT_EQ(FaultOf(copy), "GPU: an illegal memory access was encountered (emulated)");
  EXPECT_EQ(device->usage().held, 0u);
}

TEST(EmulatedGpu, ATensorIsRefusedWhereItDoesNotLie) {
  const auto device = Emulated();
  const Tensor host = TensorOf({1, 2}, {2}), there = Work(device).Upload(host);
  EXPECT_THROW(there.floats(), std::invalid_argument);
  EXPECT_THROW(there.Row(1).Copy(), std::invalid_argument);
  EXPECT_THROW(Site(device).Floats(host), std::invalid_argument);
  EXPECT_THROW(Site(Emulated()).Floats(there), std::invalid_argument);
  EXPECT_EQ(*Work(device).Download(there.Row(1)).floats(), 2);
}

TEST(EmulatedGpu, TapsAreUploadedOnce) {
  const auto device = Emulated();
  const auto uploaded = [&] {
    const size_t before = device->usage().uploaded;
    Site site(device);
    site.Run(std::vector{PreprocessJob{ResizeAlone({200, 100}, Filter::kBicubic, {8, 8}), site.NewLevels({200, 100, 3}),
                                       site.NewFloats({3, 8, 8})}});
    return device->usage().uploaded - before;
  };
  EXPECT_GT(uploaded(), 4000u);
  EXPECT_EQ(uploaded(), 2 * sizeof(ResampleKernel::Item));
}

TEST(EmulatedGpu, AnIndexFindsTheSameThereAndFollowsWhatIsAdded) {
  const auto device = Emulated();
  MemoryIndex here(16, 0), there(16, 0);
  there.SearchOn(device);
  const Tensor queries = TensorOf(RandomFloats(3 * 16, 9), {3, 16});
  for (const unsigned seed : {1, 2}) {
    for (MemoryIndex* index : {&here, &there}) index->Add(TensorOf(RandomFloats(90 * 16, seed), {90, 16}));
    const size_t before = device->usage().launches;
    const std::vector<Matches> expected = here.Search(queries, 7, 0), actual = there.Search(queries, 7, 0);
    EXPECT_GT(device->usage().launches, before);
    for (size_t i = 0; i < 3 * 7; ++i) {
      EXPECT_EQ(actual[i / 7][i % 7].row, expected[i / 7][i % 7].row);
      EXPECT_EQ(actual[i / 7][i % 7].score, expected[i / 7][i % 7].score);
    }
  }
  there.SearchOn(nullptr);
  EXPECT_EQ(device->usage().held, 0u);
}

}  // namespace
}  // namespace ragproof::cuda
