#include "simd/dispatch.h"

#include <atomic>
#include <stdexcept>

#if defined(RAGPROOF_X86) && defined(_MSC_VER)
#include <intrin.h>
#elif defined(RAGPROOF_X86)
#include <cpuid.h>
#elif defined(RAGPROOF_ARM) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace ragproof {

extern const Isa portable_isa, neon_isa, avx2_isa, avxvnni_isa, avx512_isa, avx512vnni_isa;

namespace {

#if defined(RAGPROOF_X86)
struct Registers {
  unsigned eax, ebx, ecx, edx;
};

Registers CpuId(unsigned leaf, unsigned subleaf) {
  Registers r{};
#if defined(_MSC_VER)
  __cpuidex(reinterpret_cast<int*>(&r), static_cast<int>(leaf), static_cast<int>(subleaf));
#else
  __get_cpuid_count(leaf, subleaf, &r.eax, &r.ebx, &r.ecx, &r.edx);
#endif
  return r;
}

// Which registers the operating system saves on a context switch.
unsigned SavedState() {
#if defined(_MSC_VER)
  return static_cast<unsigned>(_xgetbv(0));
#else
  unsigned low, high;
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
#endif
}

bool HasAll(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

std::vector<const Isa*> Detect() {
  constexpr unsigned kFmaXsaveAvx = 1u << 12 | 1u << 27 | 1u << 28;
  constexpr unsigned kAvx512FDqBwVl = 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31;
  const Registers features = CpuId(7, 0);
  const bool avx2 = HasAll(CpuId(1, 0).ecx, kFmaXsaveAvx) && HasAll(SavedState(), 0x6) && HasAll(features.ebx, 1u << 5);
  const bool avx512 = avx2 && HasAll(SavedState(), 0xe0) && HasAll(features.ebx, kAvx512FDqBwVl);
  std::vector<const Isa*> found;
  if (avx512 && HasAll(features.ecx, 1u << 11)) found.push_back(&avx512vnni_isa);
  if (avx512) found.push_back(&avx512_isa);
  if (avx2 && features.eax >= 1 && HasAll(CpuId(7, 1).eax, 1u << 4)) found.push_back(&avxvnni_isa);
  if (avx2) found.push_back(&avx2_isa);
  found.push_back(&portable_isa);
  return found;
}
#elif defined(RAGPROOF_ARM)
std::vector<const Isa*> Detect() {
#if defined(__linux__)
  if (!(getauxval(AT_HWCAP) & HWCAP_ASIMDDP)) return {&portable_isa};
#endif
  // Every Apple processor has the dot product.
  return {&neon_isa, &portable_isa};
}
#elif defined(RAGPROOF_ONLY_ISA)
std::vector<const Isa*> Detect() { return {&RAGPROOF_ONLY_ISA, &portable_isa}; }
#elif defined(RAGPROOF_EMULATE)
std::vector<const Isa*> Detect() { return {&avx512vnni_isa, &avx512_isa, &avxvnni_isa, &avx2_isa, &portable_isa}; }
#else
std::vector<const Isa*> Detect() { return {&portable_isa}; }
#endif

std::atomic<const Isa*> chosen{nullptr};

}  // namespace

const std::vector<const Isa*>& SupportedIsas() {
  static const auto* supported = new std::vector<const Isa*>(Detect());
  return *supported;
}

const Isa& ActiveIsa() {
  const Isa* isa = chosen;
  return isa ? *isa : *SupportedIsas().front();
}

void UseIsa(const std::string& name) {
  for (const Isa* isa : SupportedIsas()) {
    if (name != isa->name) continue;
    chosen = isa;
    return;
  }
  throw std::invalid_argument("This CPU does not run the instruction set \"" + name + "\".");
}

}  // namespace ragproof
