#include "base/check.h"
#include "exports.h"
#include "index/mapped_index.h"
#include "index/memory_index.h"
#include "runtime/gpu.h"

namespace ragproof::binding {
namespace {

constexpr size_t kMostDimensions = 1 << 16, kMostEffort = 1 << 20;

template <typename Kind = VectorIndex>
std::shared_ptr<Kind> IndexOf(Info info) {
  auto index = std::dynamic_pointer_cast<Kind>(Open<std::shared_ptr<VectorIndex>>(info[0], "index"));
  if (!index) Expected(info.Env(), "a handle of the right kind", "index");
  return index;
}

std::vector<size_t> Wholes(Napi::Value value, const char* name) {
  return List(value, name, [](Napi::Value item, const char* of) { return Whole(item, of); });
}

Vectors RowsOf(const Tensor& matrix) {
  Require(matrix.shape().size() == 2 && matrix.shape()[0] < INT32_MAX, "Expected a matrix of [count, dimensions].");
  return {matrix.floats(), static_cast<size_t>(matrix.shape()[0]), static_cast<size_t>(matrix.shape()[1])};
}

void ExportMapped(Napi::Object exports) {
  Export(exports, "mapVectors", [](Info info) {
    return Handle(info.Env(), std::make_shared<MappedIndex>(Text(info[0], "path"), Whole(info[1], "count"),
                                                            Whole(info[2], "dimensions", kMostDimensions)));
  });
  Export(exports, "linkRows", [](Info info) {
    const Linking linking{Whole(info[2], "connectivity"), Whole(info[3], "effort", kMostEffort)};
    return Promise(info, [index = IndexOf<MappedIndex>(info), end = Whole(info[1], "end"), linking] {
      return index->Link(end, linking), std::monostate{};
    });
  });
  Export(exports, "saveCodes", [](Info info) {
    return Promise(info, [index = IndexOf<MappedIndex>(info), begin = Whole(info[1], "begin"),
                          end = Whole(info[2], "end")] { return index->SaveCodes(begin, end); });
  });
  Export(exports, "mapGraph", [](Info info) {
    return Promise(info, [index = IndexOf<MappedIndex>(info), links = Text(info[1], "links"),
                          codes = Text(info[2], "codes")] { return index->MapGraph(links, codes), std::monostate{}; });
  });
  Export(exports, "measureRecalls", [](Info info) {
    return Promise(info, [index = IndexOf<MappedIndex>(info), rows = Wholes(info[1], "rows"), k = Whole(info[2], "k"),
                          efforts = Wholes(info[3], "efforts"),
                          enough = Real(info[4], "enough")] { return index->Recalls(rows, k, efforts, enough); });
  });
}

}  // namespace

void ExportIndex(Napi::Object exports) {
  ExportMapped(exports);
  Export(exports, "createIndex", [](Info info) {
    return Handle(info.Env(), std::make_shared<MemoryIndex>(Whole(info[0], "dimensions", kMostDimensions),
                                                            Whole(info[1], "capacity")));
  });
  Export(exports, "addVectors", [](Info info) {
    return Promise(info, [index = IndexOf<MemoryIndex>(info), vectors = Open<Tensor>(info[1], "vectors")] {
      return index->Add(vectors), std::monostate{};
    });
  });
  Export(exports, "buildGraph", [](Info info) {
    return Promise(info, [index = IndexOf<MemoryIndex>(info)] { return index->BuildGraph(), std::monostate{}; });
  });
  Export(exports, "searchOn", [](Info info) {
    const auto device = info[1].IsNull() ? nullptr : Open<std::shared_ptr<Gpu>>(info[1], "gpu")->device;
    return Promise(info,
                   [index = IndexOf<MemoryIndex>(info), device] { return index->SearchOn(device), std::monostate{}; });
  });
  Export(exports, "saveGraph",
         [](Info info) { return Promise(info, [index = IndexOf(info)] { return index->SaveGraph(); }); });
  Export(exports, "loadGraph", [](Info info) {
    return Promise(info, [index = IndexOf(info), bytes = Open<Tensor>(info[1], "bytes")] {
      return index->LoadGraph(bytes), std::monostate{};
    });
  });
  Export(exports, "search", [](Info info) {
    return Promise(info,
                   [index = IndexOf(info), queries = Open<Tensor>(info[1], "queries"), k = Whole(info[2], "k"),
                    effort = Whole(info[3], "effort", kMostEffort)] { return index->Search(queries, k, effort); });
  });
  Export(exports, "vectorsAt", [](Info info) {
    const auto rows = Wholes(info[1], "rows");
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
