#include "simd/dispatch.h"

#include <gtest/gtest.h>

#include <stdexcept>

namespace ragproof {
namespace {

TEST(DispatchTest, StartsOnTheBestAndEndsWithPortable) {
  EXPECT_STREQ(ActiveIsa().name, SupportedIsas().front()->name);
  EXPECT_STREQ(SupportedIsas().back()->name, "portable");
}

TEST(DispatchTest, SwitchesByNameAndRefusesAnUnknownOne) {
  UseIsa("portable");
  EXPECT_THROW(UseIsa("abacus"), std::invalid_argument);
  EXPECT_STREQ(ActiveIsa().name, "portable");
  UseIsa(SupportedIsas().front()->name);
}

}  // namespace
}  // namespace ragproof
