#include "kernels/convolution.h"

#include <algorithm>
#include <vector>

#include "base/memory.h"
#include "base/parallel.h"
#include "kernels/linear.h"
#include "simd/dispatch.h"

namespace ragproof {
namespace {

// A large map is cut into blocks whose unfolded windows stay in the cache. Both are whole tiles on any instruction set.
constexpr size_t kRowsABlock = 96, kRowsAtOnce = 24;
// A map this small is one block, so that its many weights are read once. Threads then share out the panels.
constexpr size_t kSmallMap = 256, kPanelsAtOnce = 4;

struct BlockScratch {
  Scratch rows, scales;
};

// A thread that waits for a loop may help with another's, so what it holds across a loop is apart from what bodies use.
thread_local BlockScratch held_block, own_block;
thread_local Scratch held_choices, one_row;

void StartFromResidual(const MapOutput& out, size_t start, size_t count) {
  if (out.residual) {
    std::copy_n(out.residual + start, count, out.y + start);
  } else {
    std::fill_n(out.y + start, count, 0.f);
  }
}

void Gate(const Isa& isa, const MapOutput& out, size_t start, size_t count) {
  if (out.gate) isa.rectify(out.gate + start, count, out.y + start);
}

template <typename Visit>
void EachSource(const MapInput& in, size_t output, Visit visit) {
  in.adjoint ? in.window.EachPlace(output, visit) : in.window.EachPixel(output, visit);
}

// Copies one output's window, for the channels from `first` on, into `row`. Taps that find nothing give zeros.
void Unfold(const MapInput& in, size_t output, size_t first, size_t bundle, size_t padded, float* row) {
  if (in.window.size == 1 && in.window.stride == 1) {
    std::fill(std::copy_n(in.x + output * in.channels + first, bundle, row), row + padded, 0.f);
    return;
  }
  // The adjoint meets the taps last to first.
  if (in.adjoint) {
    float* end = row + padded;
    in.window.EachPlace(output, [&](size_t tap, size_t place) {
      std::fill(std::copy_n(in.x + place * in.channels + first, bundle, row + tap * bundle), end, 0.f);
      end = row + tap * bundle;
    });
    std::fill(row, end, 0.f);
    return;
  }
  float* end = row;
  const auto copy = [&](size_t tap, size_t pixel, size_t count = 1) {
    std::fill(end, row + tap * bundle, 0.f);
    end = std::copy_n(in.x + pixel * in.channels + first, count * bundle, row + tap * bundle);
  };
  bundle == in.channels ? in.window.EachLine(output, copy) : in.window.EachPixel(output, copy);
  std::fill(end, row + padded, 0.f);
}

// The outputs from `top` on. `runs` is ParallelRuns, or the like on one thread.
template <typename Runs>
void ConvolveBlock(const PackedMatrix& weights, const MapInput& in, const MapOutput& out, size_t top, size_t count,
                   BlockScratch& scratch, Runs runs) {
  const Isa& isa = weights.isa();
  const bool exact = weights.packing() == Packing::kFloat32;
  const size_t depth = weights.depth(), padded = weights.padded_depth(), columns = weights.columns();
  const size_t bundle = depth / in.window.taps(), panels = weights.panels() / (in.channels / bundle);
  // One cache line of padding keeps a tile's rows out of each other's cache sets.
  const size_t stride = padded + 16;
  auto* bytes = scratch.rows.Get<uint8_t>(RoundUp(count, isa.tile_rows) * (exact ? stride * sizeof(float) : padded));
  auto* floats = reinterpret_cast<float*>(bytes);
  const RowCodes codes{bytes, scratch.scales.Get<float>(count)};

  for (size_t first = 0; first < in.channels; first += bundle) {
    runs(count, kRowsAtOnce, [&](size_t begin, size_t end) {
      float* values = one_row.Get<float>(padded);
      for (size_t row = begin; row < end; ++row) {
        Unfold(in, top + row, first, bundle, exact ? depth : padded, exact ? floats + row * stride : values);
        if (!exact) EncodeRow(weights, values, row, codes);
      }
    });
    runs(panels, kPanelsAtOnce, [&](size_t begin, size_t end) {
      const size_t skipped = first / bundle * panels;
      for (size_t panel = skipped + begin; panel < skipped + end; ++panel) {
        const size_t left = panel * isa.panel_columns, at = top * columns + left;
        const PanelOutput part{
            count,   std::min(isa.panel_columns, columns - left), out.y + at,
            columns, out.bias ? out.bias + left : nullptr,        out.residual ? out.residual + at : nullptr};
        if (exact) {
          const size_t next = panel + 1 < weights.panels() ? weights.panel_bytes() : 0;
          isa.multiply_floats({floats, stride, 1, depth, reinterpret_cast<const float*>(weights.Panel(panel)), next},
                              part);
        } else {
          MultiplyPanel(weights, panel, codes, part);
        }
      }
    });
  }
  Gate(isa, out, top * columns, count * columns);
}

// largest, chosen: [channels]
void FindLargest(const Isa& isa, const Window& window, size_t place, const float* x, size_t channels, float* largest,
                 float* chosen) {
  bool first = true;
  window.EachPixel(place, [&](size_t tap, size_t pixel) {
    if (!first) return isa.keep_larger(x + pixel * channels, static_cast<float>(tap), channels, largest, chosen);
    std::copy_n(x + pixel * channels, channels, largest);
    std::fill_n(chosen, channels, static_cast<float>(tap));
    first = false;
  });
}

}  // namespace

void Convolve(const PackedMatrix& weights, const MapInput& in, const MapOutput& out) {
  Require(weights.packing() != Packing::kInt16, "A convolution takes float32 or int8 weights.");
  const size_t bundle = weights.depth() / in.window.taps();
  Require(bundle * in.window.taps() == weights.depth() && in.channels > 0 && in.channels % bundle == 0 &&
              (bundle == in.channels || weights.columns() % (in.channels / bundle * weights.isa().panel_columns) == 0),
          "A convolution's input does not fit its weights.");
  if (in.outputs() <= kSmallMap) return ConvolveBlock(weights, in, out, 0, in.outputs(), held_block, ParallelRuns);
  ParallelRuns(in.outputs(), kRowsABlock, [&](size_t begin, size_t end) {
    ConvolveBlock(weights, in, out, begin, end - begin, own_block,
                  [](size_t size, size_t, auto body) { body(0, size); });
  });
}

void Depthwise(const float* weights, const MapInput& in, const MapOutput& out) {
  const Isa& isa = ActiveIsa();
  const size_t channels = in.channels;
  ParallelRuns(in.outputs(), kRowsABlock, [&](size_t begin, size_t end) {
    std::vector<const float*> values(in.window.taps()), factors(in.window.taps());
    for (size_t output = begin; output < end; ++output) {
      size_t pairs = 0;
      EachSource(in, output, [&](size_t tap, size_t source) {
        values[pairs] = in.x + source * channels;
        factors[pairs++] = weights + tap * channels;
      });
      float* y = out.y + output * channels;
      isa.sum_products(out.bias, values.data(), factors.data(), pairs, channels, y);
      if (out.residual) isa.blend(1, 1, out.residual + output * channels, channels, y);
    }
    Gate(isa, out, begin * channels, (end - begin) * channels);
  });
}

void Fold(const Window& window, const float* windows, size_t channels, const MapOutput& out) {
  const Isa& isa = ActiveIsa();
  const size_t line = window.width * channels, columns = window.columns();
  ParallelFor(window.height, [&](size_t y) {
    StartFromResidual(out, y * line, line);
    const Window::Span down = window.Covering(y, window.rows());
    for (size_t row = down.begin; row < down.end; ++row) {
      const size_t first_tap = (y + window.pad() - row * window.stride) * window.size;
      for (size_t column = 0; column < columns; ++column) {
        const Window::Span across = window.Inside(column, window.width);
        const float* from = windows + ((row * columns + column) * window.taps() + first_tap + across.begin) * channels;
        float* to = out.y + y * line + (column * window.stride + across.begin - window.pad()) * channels;
        // A picture's runs are too short to gain from a call.
        for (size_t i = 0; i < (across.end - across.begin) * channels; ++i) to[i] += from[i];
      }
    }
    Gate(isa, out, y * line, line);
  });
}

void MaxPool(const Window& window, const float* x, size_t channels, float* y) {
  const Isa& isa = ActiveIsa();
  ParallelRuns(window.places(), kRowsABlock, [&](size_t begin, size_t end) {
    float* chosen = one_row.Get<float>(channels);
    for (size_t place = begin; place < end; ++place)
      FindLargest(isa, window, place, x, channels, y + place * channels, chosen);
  });
}

void MaxPoolGrad(const Window& window, const float* dy, const float* x, size_t channels, const MapOutput& out) {
  const Isa& isa = ActiveIsa();
  float* chosen = held_choices.Get<float>(window.places() * channels);
  ParallelRuns(window.places(), kRowsABlock, [&](size_t begin, size_t end) {
    float* largest = one_row.Get<float>(channels);
    for (size_t place = begin; place < end; ++place)
      FindLargest(isa, window, place, x, channels, largest, chosen + place * channels);
  });
  ParallelRuns(window.pixels(), kRowsABlock, [&](size_t begin, size_t end) {
    StartFromResidual(out, begin * channels, (end - begin) * channels);
    for (size_t pixel = begin; pixel < end; ++pixel) {
      window.EachPlace(pixel, [&](size_t tap, size_t place) {
        isa.add_chosen(dy + place * channels, chosen + place * channels, static_cast<float>(tap), channels,
                       out.y + pixel * channels);
      });
    }
    Gate(isa, out, begin * channels, (end - begin) * channels);
  });
}

}  // namespace ragproof
