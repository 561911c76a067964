#include "kernels/matrix.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "base/check.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "kernels/quantize.h"
#include "simd/dispatch.h"

namespace ragproof {
namespace {

// The bytes are this header, the input factors [padded_depth], the column scales, and the panels.
struct alignas(64) Header {
  uint32_t isa, packing, depth, columns;
};

// Deeper than this, a sum of int8 products could overflow 32 bits.
constexpr size_t kMostDepth = 1 << 16;

thread_local Scratch column_values, column_codes;

// What each input is multiplied by, and its weights divided by. A product's rounding error grows with the length of
// both vectors, and an input whose weights are small tends to be large, so this shortens them both.
std::vector<float> Balance(const float* values, size_t depth, size_t columns, bool transposed) {
  std::vector<float> power(depth);
  if (transposed) {
    for (const float* column = values; column < values + depth * columns; column += depth) {
      for (size_t k = 0; k < depth; ++k) power[k] += column[k] * column[k];
    }
  } else {
    // In the same order of sums, so that the layout changes no bit.
    for (size_t k = 0; k < depth; ++k) {
      power[k] = std::inner_product(values + k * columns, values + (k + 1) * columns, values + k * columns, 0.f);
    }
  }
  const float mean = std::accumulate(power.begin(), power.end(), 0.f) / static_cast<float>(depth);
  for (float& each : power) each = std::isnormal(mean) ? std::pow(std::max(each / mean, 1e-6f), 0.25f) : 1;
  return power;
}

void Scale(const Isa& isa, const float* factors, size_t n, float* x) {
  isa.sum_products(nullptr, &x, &factors, 1, n, x);
}

}  // namespace

PackedMatrix::PackedMatrix(const Isa& isa, Packing packing, size_t depth, size_t columns)
    : isa_(&isa), packing_(packing), depth_(depth), columns_(columns) {
  Require(depth > 0 && depth <= kMostDepth && columns > 0 && columns <= UINT32_MAX, "The matrix is too large to pack.");
  Require(packing >= Packing::kFloat32 && packing <= (isa.multiply_words ? Packing::kInt16 : Packing::kRotatedInt8),
          "Expected a known packing.");
}

PackedMatrix::PackedMatrix(const uint8_t* bytes, size_t size) {
  Header header;
  Require(size >= sizeof header, "Expected a packed matrix.");
  std::memcpy(&header, bytes, sizeof header);
  Require(header.isa < SupportedIsas().size(), "Expected a packed matrix.");
  *this =
      PackedMatrix(*SupportedIsas()[header.isa], static_cast<Packing>(header.packing), header.depth, header.columns);
  Require(size == this->size(), "Expected a packed matrix.");
  bytes_ = bytes;
}

size_t PackedMatrix::padded_depth() const { return RoundUp(depth_, kChunk); }
size_t PackedMatrix::panels() const { return CeilDiv(columns_, isa_->panel_columns); }

size_t PackedMatrix::panel_bytes() const {
  if (packing_ == Packing::kFloat32) return depth_ * isa_->panel_columns * sizeof(float);
  if (packing_ == Packing::kInt16) return padded_depth() * isa_->panel_columns * sizeof(int16_t);
  return (padded_depth() + 4 * (isa_->narrow_sums ? padded_depth() / kChunk : 1)) * isa_->panel_columns;
}

size_t PackedMatrix::size() const {
  return sizeof(Header) + (padded_depth() + panels() * isa_->panel_columns) * sizeof(float) + panels() * panel_bytes();
}

size_t PackedMatrix::block() const {
  size_t block = 4 * kChunk;
  while (padded_depth() % block) block /= 2;
  return block;
}

const float* PackedMatrix::factors() const { return reinterpret_cast<const float*>(bytes_ + sizeof(Header)); }
const float* PackedMatrix::column_scales() const { return factors() + padded_depth(); }

const uint8_t* PackedMatrix::Panel(size_t index) const {
  return reinterpret_cast<const uint8_t*>(column_scales() + panels() * isa_->panel_columns) + index * panel_bytes();
}

void PackedMatrix::Rotate(float* row) const {
  if (packing_ == Packing::kRotatedInt8) isa_->rotate(factors(), padded_depth(), block(), row);
  if (packing_ == Packing::kInt16) Scale(*isa_, factors(), padded_depth(), row);
}

// columns: [panel_columns, padded_depth], and is overwritten.
void PackedMatrix::PackWords(size_t panel, float* columns, const float* turn) const {
  const size_t width = isa_->panel_columns, depth = padded_depth();
  for (size_t column = 0; column < width; ++column) Scale(*isa_, turn, depth, columns + column * depth);
  const WordLines lines{column_codes.Get<uint32_t>(width * depth / 2), depth / 2,
                        const_cast<float*>(column_scales()) + panel * width};
  isa_->round_rows(columns, depth, width, depth, lines);
  TransposePairs(*isa_, lines.pairs, lines.stride, width, depth / 2,
                 reinterpret_cast<uint32_t*>(const_cast<uint8_t*>(Panel(panel))), width);
}

// columns: [panel_columns, padded_depth], and is overwritten.
void PackedMatrix::PackCodes(size_t panel, float* columns, const float* turn, float* rounding) const {
  const size_t width = isa_->panel_columns, depth = padded_depth();
  uint8_t* codes = column_codes.Get<uint8_t>(depth);
  auto* scales = const_cast<float*>(column_scales()) + panel * width;
  for (size_t column = 0; column < width; ++column) {
    float* values = columns + column * depth;
    if (packing_ == Packing::kRotatedInt8) isa_->rotate(turn, depth, block(), values);
    const float scale = scales[column] = CodeScale(*isa_, values, depth, WeightLimits(*isa_));
    isa_->quantize(values, depth, 1 / scale, kChunk, codes);
    if (rounding && panel * width + column < columns_) {
      rounding[panel * width + column] = scale * std::sqrt(isa_->rounding_power(values, depth, 1 / scale));
    }
    uint8_t* out = const_cast<uint8_t*>(Panel(panel)) + 4 * column;
    const size_t span = isa_->narrow_sums ? kChunk : depth;
    for (size_t start = 0; start < depth; start += span) {
      uint8_t* correction = out;
      int32_t first = 0, second = 0;
      for (const uint8_t* group = codes + start; group < codes + start + span; group += 4) {
        first += group[0] + group[1] - 256;
        second += group[2] + group[3] - 256;
        uint32_t word;
        std::memcpy(&word, group, 4);
        word ^= 0x80808080u;
        std::memcpy(out += 4 * width, &word, 4);
      }
      out += 4 * width;
      const uint16_t narrow[2] = {static_cast<uint16_t>(-128 * first), static_cast<uint16_t>(-128 * second)};
      const int32_t wide = -128 * (first + second);
      std::memcpy(correction, isa_->narrow_sums ? static_cast<const void*>(narrow) : &wide, 4);
    }
  }
}

Tensor PackedMatrix::Pack(const float* values, size_t depth, size_t columns, bool transposed, Packing packing,
                          float* rounding) {
  const Isa& isa = ActiveIsa();
  if (packing == Packing::kInt16 && !isa.multiply_words) packing = Packing::kFloat32;
  PackedMatrix matrix(isa, packing, depth, columns);
  Tensor packed(DataType::kUint8, {static_cast<int64_t>(matrix.size())});
  matrix.bytes_ = packed.levels();
  const auto& isas = SupportedIsas();
  *static_cast<Header*>(packed.raw()) = {
      static_cast<uint32_t>(std::find(isas.begin(), isas.end(), &isa) - isas.begin()), static_cast<uint32_t>(packing),
      static_cast<uint32_t>(depth), static_cast<uint32_t>(columns)};

  // Fixed random signs: without them, the transform would pile a row's mean into one value.
  const size_t width = isa.panel_columns, padded = matrix.padded_depth();
  const float size = 1 / std::sqrt(static_cast<float>(matrix.block()));
  std::mt19937 signs;
  auto* factors = const_cast<float*>(matrix.factors());
  std::generate_n(factors, padded, [&] { return packing == Packing::kInt16 ? 1 : signs() & 1 ? size : -size; });
  // The rotation is orthogonal and its own inverse, so the weights take the same one as the inputs.
  std::vector<float> turn(factors, factors + padded);
  // A bound on the rounding error holds only if lengths are kept.
  if (packing == Packing::kInt16 || (packing == Packing::kRotatedInt8 && !rounding)) {
    const std::vector<float> balance = Balance(values, depth, columns, transposed);
    for (size_t k = 0; k < depth; ++k) {
      factors[k] *= balance[k];
      turn[k] /= balance[k];
    }
  }

  ParallelFor(matrix.panels(), [&](size_t panel) {
    const size_t left = panel * width, count = std::min(width, columns - left);
    const float* source = values + (transposed ? left * depth : left);
    if (packing == Packing::kFloat32) {
      auto* out = reinterpret_cast<float*>(const_cast<uint8_t*>(matrix.Panel(panel)));
      return PackFloatPanel(isa, source, transposed ? depth : columns, transposed, depth, count, out);
    }
    float* gathered = column_values.Get<float>(width * padded);
    if (count < width || depth < padded) std::fill_n(gathered, width * padded, 0.f);
    if (transposed) {
      for (size_t i = 0; i < count; ++i) std::copy_n(source + i * depth, depth, gathered + i * padded);
    } else {
      isa.transpose_floats(source, columns, depth, count, gathered, padded);
    }
    if (packing == Packing::kInt16) return matrix.PackWords(panel, gathered, turn.data());
    matrix.PackCodes(panel, gathered, turn.data(), rounding);
  });
  return packed;
}

void PackFloatPanel(const Isa& isa, const float* b, size_t stride, bool transposed, size_t depth, size_t columns,
                    float* out) {
  const size_t width = isa.panel_columns;
  if (columns < width) std::fill_n(out, depth * width, 0.f);
  if (transposed) return isa.transpose_floats(b, stride, columns, depth, out, width);
  for (size_t k = 0; k < depth; ++k) std::memcpy(out + k * width, b + k * stride, columns * sizeof(float));
}

}  // namespace ragproof
