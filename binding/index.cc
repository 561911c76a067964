#include "base/check.h"
#include "exports.h"
#include "index/vector_index.h"

namespace ragproof::binding {
namespace {

std::shared_ptr<VectorIndex> IndexOf(Info info) { return Open<std::shared_ptr<VectorIndex>>(info[0], "index"); }

Vectors RowsOf(const Tensor& matrix) {
  Require(matrix.shape().size() == 2 && matrix.shape()[0] < INT32_MAX, "Expected a matrix of [count, dimensions].");
  return {matrix.floats(), static_cast<size_t>(matrix.shape()[0]), static_cast<size_t>(matrix.shape()[1])};
}

}  // namespace

void ExportIndex(Napi::Object exports) {
  Export(exports, "createIndex", [](Info info) {
    return Handle(info.Env(),
                  std::make_shared<VectorIndex>(Whole(info[0], "dimensions", 1 << 16), Whole(info[1], "capacity")));
  });
  Export(exports, "addVectors", [](Info info) {
    return Promise(info, [index = IndexOf(info), vectors = Open<Tensor>(info[1], "vectors")] {
      return index->Add(vectors), std::monostate{};
    });
  });
  Export(exports, "buildGraph", [](Info info) {
    return Promise(info, [index = IndexOf(info)] { return index->BuildGraph(), std::monostate{}; });
  });
  Export(exports, "saveGraph",
         [](Info info) { return Promise(info, [index = IndexOf(info)] { return index->SaveGraph(); }); });
  Export(exports, "loadGraph", [](Info info) {
    return Promise(info, [index = IndexOf(info), bytes = Open<Tensor>(info[1], "bytes")] {
      return index->LoadGraph(bytes), std::monostate{};
    });
  });
  Export(exports, "search", [](Info info) {
    return Promise(info, [index = IndexOf(info), queries = Open<Tensor>(info[1], "queries"), k = Whole(info[2], "k"),
                          effort = Whole(info[3], "effort", 1 << 20)] { return index->Search(queries, k, effort); });
  });
  Export(exports, "vectorsAt", [](Info info) {
    const auto rows = List(info[1], "rows", [](Napi::Value row, const char* name) { return Whole(row, name); });
    return Promise(info, [index = IndexOf(info), rows] { return index->Rows(rows); });
  });
  Export(exports, "nearestRows", [](Info info) {
    return Promise(info, [vectors = Open<Tensor>(info[0], "vectors"), queries = Open<Tensor>(info[1], "queries"),
                          k = Whole(info[2], "k"), norm = static_cast<Norm>(Whole(info[3], "norm", 1))] {
      const Vectors stored = RowsOf(vectors), asked = RowsOf(queries);
      Require(stored.dimensions == asked.dimensions, "Expected queries with as many dimensions as the vectors.");
      return ScanNearest(stored, asked, k, norm);
    });
  });
  Export(exports, "sortRows", [](Info info) {
    return Promise(info, [vectors = Open<Tensor>(info[0], "vectors")] {
      Tensor sorted(DataType::kFloat32, vectors.shape());
      SortRows(RowsOf(vectors), sorted.floats());
      return sorted;
    });
  });
}

}  // namespace ragproof::binding
