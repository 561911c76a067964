#include <atomic>
#include <optional>

#include "base/check.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "exports.h"
#include "kernels/matrix.h"
#include "runtime/session.h"
#include "runtime/stored.h"

namespace ragproof::binding {
namespace {

StoredRun RunOf(Napi::Value value, const char* name) {
  const Record run(value, name);
  return {Text(run.Get("path"), "path"), Whole(run.Get("offset"), "offset"), Whole(run.Get("count"), "count"),
          static_cast<Encoding>(Whole(run.Get("encoding"), "encoding", 2))};
}

struct Weight {
  Shape shape;
  std::vector<StoredRun> runs;
  std::optional<Packing> packing;
  bool transposed;
};

Weight WeightOf(Napi::Value value, const char* name) {
  const Record item(value, name);
  Weight weight{ShapeOf(item.Get("shape"), "shape"), List(item.Get("runs"), "runs", RunOf), std::nullopt, false};
  if (item.Get("packing").IsUndefined()) return weight;
  if (weight.shape.size() != 2) Expected(value.Env(), "two sides", "a packed shape");
  weight.packing = static_cast<Packing>(Whole(item.Get("packing"), "packing", 3));
  weight.transposed = Flag(item.Get("transposed"), "transposed");
  return weight;
}

Tensor Load(const Weight& weight, Scratch& scratch) {
  const size_t size = Tensor(DataType::kFloat32, weight.shape, nullptr).size();
  CheckStored(weight.runs, size);
  if (!weight.packing) {
    Tensor plain(DataType::kFloat32, weight.shape);
    ReadStored(weight.runs, plain.floats());
    return plain;
  }
  const auto depth = static_cast<size_t>(weight.shape[weight.transposed ? 1 : 0]);
  float* values = scratch.Get<float>(size);
  ReadStored(weight.runs, values);
  return PackedMatrix::Pack(values, depth, size / depth, weight.transposed, *weight.packing);
}

}  // namespace

void ExportRuntime(Napi::Object exports) {
  Export(exports, "loadRuntime", [](Info info) {
    const std::string library = Text(info[0], "library");
    DisableTelemetry();
    return Promise(info, [library] { return LoadRuntime(library), std::monostate{}; });
  });
  Export(exports, "loadWeights", [](Info info) {
    return Promise(info, [weights = List(info[0], "weights", WeightOf)] {
      std::vector<Tensor> loaded(weights.size());
      std::atomic<size_t> next{0};
      ParallelFor(ThreadCount(), [&](size_t) {
        Scratch scratch;
        for (size_t i; (i = next++) < weights.size();) loaded[i] = Load(weights[i], scratch);
      });
      return loaded;
    });
  });
  Export(exports, "packMatrices", [](Info info) {
    const auto packing = static_cast<Packing>(Whole(info[1], "packing", 3));
    return Promise(info, [matrices = Tensors(info[0], "matrices"), packing] {
      std::vector<Tensor> packed(matrices.size());
      ParallelFor(matrices.size(), [&](size_t i) {
        const Shape& shape = matrices[i].shape();
        Require(shape.size() == 2, "Expected a matrix to pack.");
        packed[i] = PackedMatrix::Pack(matrices[i].floats(), static_cast<size_t>(shape[1]),
                                       static_cast<size_t>(shape[0]), true, packing);
      });
      return packed;
    });
  });
  Export(exports, "createSession", [](Info info) {
    return Promise(info, [model = Open<Tensor>(info[0], "model"), weights = Tensors(info[1], "weights")] {
      return std::make_shared<Session>(model, weights);
    });
  });
  Export(exports, "run", [](Info info) {
    return Promise(
        info, [session = Open<std::shared_ptr<Session>>(info[0], "session"), batch = List(info[1], "batch", Tensors)] {
          std::vector<std::vector<Tensor>> outputs(batch.size());
          ParallelFor(batch.size(), [&](size_t i) { outputs[i] = session->Run(batch[i]); });
          return outputs;
        });
  });
}

}  // namespace ragproof::binding
