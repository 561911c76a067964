// Stands in for plugin.cu: the emulator, but with a stream, so that sessions go to the CUDA provider.
#include "../../native/forwarding.h"

namespace {

struct Streaming : ragproof::cuda::Forwarding {
  void* Stream() override { return this; }
};

}  // namespace

ragproof::cuda::Backend* RagproofOpenCuda(std::string*) { return new Streaming(); }
