// With --isas=NAME,NAME the run fails unless exactly those instruction sets were found, in that order.
#include <gtest/gtest.h>

#include <iostream>
#include <string>

#include "simd/dispatch.h"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  std::string found;
  for (const ragproof::Isa* isa : ragproof::SupportedIsas())
    found += (found.empty() ? "" : ",") + std::string(isa->name);
  std::cout << "Instruction sets: " << found << std::endl;
  for (int i = 1; i < argc; ++i) {
    if (argv[i] == "--isas=" + found) continue;
    std::cerr << "Expected --isas=" << found << " or no argument, but got " << argv[i] << ".\n";
    return 1;
  }
  return RUN_ALL_TESTS();
}
