#pragma once

#include <algorithm>

#include "base/check.h"

namespace ragproof {

// A square window of an odd size, padded by half, that slides over [height, width] pixels. Each stop is a place.
// Pixels, places and the window's taps are all numbered row by row.
struct Window {
  size_t height, width, size, stride;

  size_t pad() const { return size / 2; }
  size_t taps() const { return size * size; }
  size_t pixels() const { return height * width; }
  size_t rows() const { return CeilDiv(height, stride); }
  size_t columns() const { return CeilDiv(width, stride); }
  size_t places() const { return rows() * columns(); }

  // The taps along one axis that fall inside the picture, at the stop numbered `stop`.
  struct Span {
    size_t begin, end;
  };
  Span Inside(size_t stop, size_t side) const {
    return {pad() - std::min(pad(), stop * stride), std::min(size, side + pad() - stop * stride)};
  }

  // Calls visit(tap, pixel, count) for each line of the window at `place`, whose `count` pixels follow each other.
  template <typename Visit>
  void EachLine(size_t place, Visit visit) const {
    const size_t row = place / columns(), column = place % columns();
    const Span down = Inside(row, height), across = Inside(column, width);
    for (size_t y = down.begin; y < down.end; ++y) {
      visit(y * size + across.begin, (row * stride + y - pad()) * width + column * stride + across.begin - pad(),
            across.end - across.begin);
    }
  }

  // Calls visit(tap, pixel) for each pixel that `place` reads.
  template <typename Visit>
  void EachPixel(size_t place, Visit visit) const {
    EachLine(place, [&](size_t tap, size_t pixel, size_t count) {
      for (size_t i = 0; i < count; ++i) visit(tap + i, pixel + i);
    });
  }

  // The stops along one axis whose windows cover the pixel `at`.
  Span Covering(size_t at, size_t stops) const {
    return {CeilDiv(at - std::min(at, pad()), stride), std::min(stops, (at + pad()) / stride + 1)};
  }

  // Calls visit(tap, place) for each place that reads `pixel`.
  template <typename Visit>
  void EachPlace(size_t pixel, Visit visit) const {
    const size_t y = pixel / width, x = pixel % width, stops = columns();
    const Span down = Covering(y, rows()), across = Covering(x, stops);
    for (size_t row = down.begin; row < down.end; ++row) {
      for (size_t column = across.begin; column < across.end; ++column) {
        visit((y + pad() - row * stride) * size + x + pad() - column * stride, row * stops + column);
      }
    }
  }
};

}  // namespace ragproof
