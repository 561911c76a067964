#include "runtime/decoder_operators.h"

#include "kernels/cached_attention.h"
#include "kernels/decoder.h"

namespace ragproof {
namespace {

struct Matrix {
  const float* values;
  size_t rows, width;

  Matrix(const Call& call, size_t index) {
    const Tensor tensor = call.Input(index);
    Require(tensor.shape().size() == 2, "A decoder's operator takes matrices.");
    values = tensor.floats();
    rows = static_cast<size_t>(tensor.shape()[0]);
    width = static_cast<size_t>(tensor.shape()[1]);
  }

  Shape WithWidth(size_t columns) const { return {static_cast<int64_t>(rows), static_cast<int64_t>(columns)}; }
};

GroupedHeads HeadsOf(size_t query_width, size_t entry_width, size_t head_width) {
  Require(head_width > 0 && entry_width > 0 && query_width % head_width == 0 && entry_width % (2 * head_width) == 0 &&
              query_width % (entry_width / 2) == 0,
          "A decoder's input does not divide into its heads.");
  return {query_width / head_width, entry_width / (2 * head_width), head_width};
}

size_t HeadCount(const Call& call, size_t most) {
  Require(call.heads > 0 && static_cast<size_t>(call.heads) <= most, "A decoder's input has too few heads.");
  return static_cast<size_t>(call.heads);
}

}  // namespace

void RunRmsNorm(const Call& call) {
  const Matrix x(call, 0);
  RmsNorm(x.values, call.Required(1, x.width), x.rows, x.width, call.epsilon, call.Output(0, x.WithWidth(x.width)));
}

void RunSwiGlu(const Call& call) {
  const Matrix x(call, 0);
  Require(x.width % 2 == 0, "SwiGlu needs as many gates as values.");
  SwiGlu(x.values, x.rows, x.width / 2, call.Output(0, x.WithWidth(x.width / 2)));
}

void RunRotary(const Call& call) {
  const Matrix qkv(call, 0), turns(call, 1);
  Require(turns.rows == qkv.rows && turns.width % 2 == 0, "Rotary needs cosines and sines for each row.");
  const size_t query_width = HeadCount(call, qkv.width / turns.width) * turns.width;
  const GroupedHeads shape = HeadsOf(query_width, qkv.width - query_width, turns.width);
  float* entries = call.Output(1, qkv.WithWidth(shape.entry_width()));
  Require(entries != nullptr, "Rotary lacks an output.");
  Rotary(shape, qkv.values, turns.values, qkv.rows, call.Output(0, qkv.WithWidth(query_width)), entries);
}

void RunCachedAttention(const Call& call) {
  const Matrix queries(call, 0), entries(call, 1), cache(call, 2);
  const GroupedHeads shape = HeadsOf(queries.width, entries.width, queries.width / HeadCount(call, queries.width));
  const int32_t filled = *static_cast<const int32_t*>(call.Input(3).raw());
  Require(entries.rows == queries.rows && cache.width == entries.width, "A fused operator's inputs differ in size.");
  Require(filled >= 0 && static_cast<size_t>(filled) <= cache.rows, "The cache has fewer rows than were named.");
  CachedAttention(shape, queries.values, {cache.values, static_cast<size_t>(filled)}, {entries.values, entries.rows},
                  call.Output(0, queries.WithWidth(queries.width)));
}

}  // namespace ragproof
