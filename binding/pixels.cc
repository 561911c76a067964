#include <algorithm>

#include "base/check.h"
#include "batch.h"
#include "exports.h"
#include "kernels/overlay.h"

namespace ragproof::binding {
namespace {

int LevelsAt(const Record& item, const char* name) { return static_cast<int>(Whole(item.Get(name), name, 255)); }

void RequireSameShape(const Tensor& a, const Tensor& b) {
  Require(a.shape() == b.shape(), "Expected tensors of one shape.");
}

Axis AxisOf(Napi::Value value, const char* name) {
  const auto side = [axis = Record(value, name)](const char* key) { return Whole(axis.Get(key), key, kLongestSide); };
  return {side("source"), side("resized"), side("start"), side("size")};
}

std::array<float, 3> ChannelsOf(Napi::Value value, const char* name) {
  const auto values = List(value, name, Single);
  if (values.size() != 3) Expected(value.Env(), "three numbers", name);
  return {values[0], values[1], values[2]};
}

struct Planned {
  Tensor tensor;
  Preprocessing plan;

  Shape Source() const {
    return {static_cast<int64_t>(plan.rows.source), static_cast<int64_t>(plan.columns.source), 3};
  }
  Shape Result() const { return {1, 3, static_cast<int64_t>(plan.rows.size), static_cast<int64_t>(plan.columns.size)}; }
};

Planned PlannedOf(Napi::Value value, const char* name) {
  const Record item(value, name), plan(item.Get("plan"), "plan");
  return {TensorAt(item, "tensor"),
          {static_cast<Filter>(Whole(plan.Get("filter"), "filter", 5)), AxisOf(plan.Get("rows"), "rows"),
           AxisOf(plan.Get("columns"), "columns"), Real(plan.Get("rescale"), "rescale"),
           ChannelsOf(plan.Get("mean"), "mean"), ChannelsOf(plan.Get("deviation"), "deviation")}};
}

// `tensor` is the picture that moves.
struct Step {
  Tensor original, gradient, tensor;
  StepSize size;

  std::array<const void*, 1> Changed() const { return {tensor.identity()}; }
  std::array<const void*, 2> Read() const { return {original.identity(), gradient.identity()}; }
};

Step StepOf(Napi::Value value, const char* name) {
  const Record item(value, name);
  return {TensorAt(item, "original"),
          TensorAt(item, "gradient"),
          TensorAt(item, "current"),
          {LevelsAt(item, "step"), LevelsAt(item, "epsilon")}};
}

struct RealMove {
  Tensor original, gradient, change, current;
  RealStepSize size;
};

RealMove RealMoveOf(Napi::Value value, const char* name) {
  const Record item(value, name);
  return {TensorAt(item, "original"),
          TensorAt(item, "gradient"),
          TensorAt(item, "change"),
          TensorAt(item, "current"),
          {Single(item.Get("step"), "step"), LevelsAt(item, "epsilon"), Single(item.Get("inertia"), "inertia")}};
}

// A real-valued change and the one before it.
Shape ChangeShape(const Tensor& image) {
  Shape shape = ShapeOf(ExtentOf(image));
  shape.insert(shape.begin(), 2);
  return shape;
}

struct Square {
  Tensor original, current;
  SquareDraw draw;
};

Square SquareOf(Napi::Value value, const char* name) {
  const Record item(value, name);
  const auto box = BoxAt(item);
  return {TensorAt(item, "original"),
          TensorAt(item, "current"),
          {box[0], box[1], box[2], box[3], LevelsAt(item, "epsilon"), Whole(item.Get("seed"), "seed"),
           Flag(item.Get("striped"), "striped")}};
}

// `tensor` is the sum.
struct Addition {
  Tensor tensor, term;
  float keep;
  bool unit;

  std::array<const void*, 1> Changed() const { return {tensor.identity()}; }
  std::array<const void*, 1> Read() const { return {term.identity()}; }
};

Addition AdditionOf(Napi::Value value, const char* name) {
  const Record item(value, name);
  return {TensorAt(item, "sum"), TensorAt(item, "term"), Single(item.Get("keep"), "keep"),
          Flag(item.Get("unit"), "unit")};
}

// A picture, or a gradient of its size, and the part of a pattern that covers it.
struct Covered {
  Tensor tensor, pattern;
  Stretch rows, columns;
};

Covered CoveredOf(Napi::Value value, const char* name) {
  const Record item(value, name), window(item.Get("window"), "window");
  const Tensor tensor = TensorAt(item, "tensor"), pattern = TensorAt(item, "pattern");
  for (const Shape& shape : {tensor.shape(), pattern.shape()}) {
    Require(shape.size() == 3 && shape[2] == 3, "Expected tensors of [height, width, 3].");
  }
  const auto stretch = [&](size_t axis, const char* start, const char* length) {
    const auto source = static_cast<size_t>(pattern.shape()[axis]);
    const auto fraction = [&](const char* key) {
      const double part = Real(window.Get(key), key);
      if (part < 0 || part > 1) Expected(value.Env(), "a number from 0 to 1", key);
      return part * static_cast<double>(source);
    };
    return Stretch{source, fraction(start), fraction(length), static_cast<size_t>(tensor.shape()[axis])};
  };
  return {tensor, pattern, stretch(0, "top", "height"), stretch(1, "left", "width")};
}

}  // namespace

void ExportPixels(Napi::Object exports) {
  Export(exports, "preprocess", [](Info info) {
    return BatchAnywhere(info, List(info[0], "items", PlannedOf), [](Site& site, const Planned& item) {
      Require(item.tensor.shape() == item.Source(), "Expected pixels of the size that the plan names.");
      return PreprocessJob{item.plan, site.Levels(item.tensor), site.NewFloats(item.Result())};
    });
  });
  Export(exports, "preprocessAdjoint", [](Info info) {
    return BatchAnywhere(info, List(info[0], "items", PlannedOf), [](Site& site, const Planned& item) {
      Require(item.tensor.shape() == item.Result(), "Expected a seed of the size that the plan gives.");
      return PreprocessAdjointJob{item.plan, site.Floats(item.tensor), site.NewFloats(item.Source())};
    });
  });
  Export(exports, "signStep", [](Info info) {
    return BatchInPlace(info, List(info[0], "items", StepOf), [](Site& site, const Step& item) {
      RequireSameShape(item.original, item.gradient);
      RequireSameShape(item.original, item.tensor);
      return SignStepJob{site.Levels(item.original), site.Floats(item.gradient), item.original.size(), item.size,
                         site.Levels(item.tensor)};
    });
  });
  Export(exports, "startChange", [](Info info) {
    return Promise(info, [original = Open<Tensor>(info[0], "original"), current = Open<Tensor>(info[1], "current"),
                          spread = Single(info[2], "spread"), seed = Whole(info[3], "seed")] {
      RequireSameShape(original, current);
      Tensor change(DataType::kFloat32, ChangeShape(original));
      StartChange(original.levels(), current.levels(), original.size(), spread, seed, change.floats());
      return change;
    });
  });
  Export(exports, "realStep", [](Info info) {
    return Promise(info, [items = List(info[0], "items", RealMoveOf)] {
      const std::lock_guard turn(in_place_turn);
      std::vector<double> sums;
      for (const RealMove& item : items) {
        RequireSameShape(item.original, item.gradient);
        RequireSameShape(item.original, item.current);
        Require(item.change.shape() == ChangeShape(item.original), "Expected a change of [2, height, width, 3].");
        sums.push_back(RealStep(item.original.levels(), item.gradient.floats(), item.original.size(), item.size,
                                item.change.floats(), item.current.levels()));
      }
      return sums;
    });
  });
  Export(exports, "sizedChange", [](Info info) {
    return Promise(info, [original = Open<Tensor>(info[0], "original"), direction = Open<Tensor>(info[1], "direction"),
                          size = Single(info[2], "size"), epsilon = static_cast<int>(Whole(info[3], "epsilon", 255)),
                          current = Open<Tensor>(info[4], "current")] {
      const std::lock_guard turn(in_place_turn);
      RequireSameShape(original, direction);
      RequireSameShape(original, current);
      return SizedChange(original.levels(), direction.floats(), original.size(), size, epsilon, current.levels());
    });
  });
  Export(exports, "drawSquare", [](Info info) {
    return Batch(info, List(info[0], "items", SquareOf), [](const Square& item) {
      RequireSameShape(item.original, item.current);
      const auto [rows, columns] = ExtentOf(item.original);
      const SquareDraw& draw = item.draw;
      Require(draw.left + draw.width <= columns && draw.top + draw.height <= rows, "Expected a box inside the image.");
      Tensor out(DataType::kUint8, item.current.shape());
      std::copy_n(item.current.levels(), out.size(), out.levels());
      DrawSquare(item.original.levels(), columns, draw, out.levels());
      return out;
    });
  });
  Export(exports, "accumulate", [](Info info) {
    return BatchInPlace(info, List(info[0], "items", AdditionOf), [](Site& site, const Addition& item) {
      RequireSameShape(item.tensor, item.term);
      return AccumulateJob{site.Floats(item.term), item.term.size(), item.keep, item.unit, site.Floats(item.tensor)};
    });
  });
  Export(exports, "overlay", [](Info info) {
    const float scale = Single(info[1], "scale");
    const auto epsilon = static_cast<int>(Whole(info[2], "epsilon", 255));
    return Batch(info, List(info[0], "items", CoveredOf), [=](const Covered& item) {
      Tensor out(DataType::kUint8, item.tensor.shape());
      Overlay(item.rows, item.columns, item.pattern.floats(), scale, epsilon, item.tensor.levels(), out.levels());
      return out;
    });
  });
  Export(exports, "overlayAdjoint", [](Info info) {
    return Batch(info, List(info[0], "items", CoveredOf), [](const Covered& item) {
      Tensor gradient(DataType::kFloat32, item.pattern.shape());
      OverlayAdjoint(item.rows, item.columns, item.tensor.floats(), gradient.floats());
      return gradient;
    });
  });
  Export(exports, "addNoise", [](Info info) {
    return Promise(info, [original = Open<Tensor>(info[0], "original"), epsilon = Whole(info[1], "epsilon", 255),
                          seed = Whole(info[2], "seed")] {
      Tensor out(DataType::kUint8, original.shape());
      AddNoise(original.levels(), original.size(), static_cast<int>(epsilon), seed, out.levels());
      return out;
    });
  });
  Export(exports, "largestDifference", [](Info info) {
    return Promise(info, [a = Open<Tensor>(info[0], "a"), b = Open<Tensor>(info[1], "b")] {
      RequireSameShape(a, b);
      return static_cast<double>(LargestDifference(a.levels(), b.levels(), a.size()));
    });
  });
  Export(exports, "rmsDifference", [](Info info) {
    return Promise(info, [a = Open<Tensor>(info[0], "a"), b = Open<Tensor>(info[1], "b")] {
      RequireSameShape(a, b);
      return RootMeanSquareDifference(a.levels(), b.levels(), a.size());
    });
  });
}

}  // namespace ragproof::binding
