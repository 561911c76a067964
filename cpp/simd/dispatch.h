#pragma once

#include <string>
#include <vector>

#include "simd/isa.h"

namespace ragproof {

// The instruction sets that this build holds and this CPU runs, best first. The last is "portable".
const std::vector<const Isa*>& SupportedIsas();

// The best of them, until UseIsa names another. Matrices that are already packed keep the one they were packed for.
const Isa& ActiveIsa();
void UseIsa(const std::string& name);

}  // namespace ragproof
