// Checks every CUDA kernel against its reference on a GPU, and times it. docs/install.md says how to build it.
// Exits with 1 if a kernel is wrong, and with 3 if there is no GPU. With --emulate, it runs the kernels on the host.
#include <cstdio>
#include <stdexcept>

#include "base/parallel.h"
#include "cuda/check/checks.h"
#include "cuda/emulator.h"

namespace ragproof::cuda {
namespace {

Outcome Try(const KernelCheck& check, const std::shared_ptr<Device>& device) {
  try {
    const Outcome awkward = check.run(device, Load::kAwkward);
    return awkward.fault.empty() ? check.run(device, Load::kUsual) : awkward;
  } catch (const std::exception& error) {
    return {error.what()};
  }
}

int CheckAll(const std::shared_ptr<Device>& device) {
  std::printf("On %s, beside %zu threads of the CPU.\n", device->name().c_str(), ThreadCount());
  std::printf("Times are for %zu pictures of %zu x %zu, and for one query of %zu x %zu vectors.\n\n", kBatch,
              kPhoto.columns, kPhoto.rows, kEntries, kWidth);
  std::printf("%-32s %10s %10s\n", "kernel", "GPU, ms", "CPU, ms");
  int passed = 0, failed = 0;
  for (const KernelCheck& check : AllChecks()) {
    const Outcome outcome = Try(check, device);
    if (outcome.fault.empty()) {
      std::printf("%-32s %10.3f %10.3f\n", check.name, 1e3 * outcome.device_seconds, 1e3 * outcome.cpu_seconds);
    } else {
      std::printf("%-32s FAILED: %s\n", check.name, outcome.fault.c_str());
    }
    std::fflush(stdout);
    ++(outcome.fault.empty() ? passed : failed);
  }
  std::printf("\n%d kernels agree with their references, and %d do not.\n", passed, failed);
  return failed == 0 ? 0 : 1;
}

}  // namespace
}  // namespace ragproof::cuda

int main(int argc, char** argv) {
  using namespace ragproof::cuda;
  if (argc == 2 && std::string(argv[1]) == "--emulate") return CheckAll(std::make_shared<Device>(Emulate({})));
  if (argc > 1) {
    std::fprintf(stderr, "Usage: %s [--emulate]\n", argv[0]);
    return 2;
  }
  std::string fault;
  Backend* backend = RagproofOpenCuda(&fault);
  if (backend) return CheckAll(std::make_shared<Device>(std::shared_ptr<Backend>(backend, [](Backend*) {})));
  std::fprintf(stderr, "%s.\nCheck that nvidia-smi shows a card, and a CUDA version no older than nvcc's.\n",
               fault.c_str());
  return 3;
}
