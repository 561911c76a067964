#include "exports.h"
#include "index/vector_index.h"

namespace ragproof::binding {
namespace {

std::shared_ptr<VectorIndex> IndexOf(Info info) { return Open<std::shared_ptr<VectorIndex>>(info[0], "index"); }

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
}

}  // namespace ragproof::binding
