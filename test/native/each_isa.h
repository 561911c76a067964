#pragma once

#include <gtest/gtest.h>

#include <string>

#include "base/parallel.h"
#include "compare.h"
#include "simd/dispatch.h"

namespace ragproof {

inline void PrintTo(const Isa* isa, std::ostream* out) { *out << isa->name; }

class EachIsa : public testing::TestWithParam<const Isa*> {
 protected:
  void SetUp() override {
    UseIsa(GetParam()->name);
    SetThreadCount(3);
  }
  void TearDown() override { UseIsa(SupportedIsas().front()->name); }
};

// Declares a suite whose TEST_P cases run once for each instruction set.
#define SUITE_FOR_EACH_ISA(Suite)                                          \
  class Suite : public EachIsa {};                                         \
  INSTANTIATE_TEST_SUITE_P(Isa, Suite, testing::ValuesIn(SupportedIsas()), \
                           [](const auto& tested) { return std::string(tested.param->name); })

// Returns the vector that `run` does, and expects the same bits from one thread and from three.
template <typename Run>
auto OnAnyThreads(Run run) {
  SetThreadCount(1);
  const auto alone = run();
  SetThreadCount(3);
  EXPECT_TRUE(SameBits(run(), alone)) << "on three threads and on one";
  return alone;
}

}  // namespace ragproof
