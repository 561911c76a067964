#include <algorithm>

#include "base/check.h"
#include "batch.h"
#include "kernels/paste.h"
#include "kernels/patch_step.h"

namespace ragproof::binding {
namespace {

constexpr size_t kMostCells = 1 << 12;

template <size_t kCount>
std::array<float, kCount> FloatsAt(const Record& item, const char* name) {
  const auto values = List(item.Get(name), name, Single);
  if (values.size() != kCount) Expected(item.Env(), std::to_string(kCount) + " numbers", name);
  std::array<float, kCount> floats{};
  std::copy(values.begin(), values.end(), floats.begin());
  return floats;
}

// `photo` is a picture, or a gradient of its size.
struct Pasted {
  Tensor photo, levels, mask;
  Placement placement;
  Look look;

  Pasting Open() const {
    const Extent patch = ExtentOf(levels);
    Require(mask.shape() == Shape{levels.shape()[0], levels.shape()[1]}, "Expected a mask of the patch's size.");
    return {ExtentOf(photo), patch, mask.levels(), placement, look};
  }
};

Pasted PastedOf(Napi::Value value, const char* name) {
  const Record item(value, name);
  const Record place(item.Get("placement"), "placement"), look(item.Get("look"), "look");
  const auto real = [](const Record& object, const char* key) { return Real(object.Get(key), key); };
  return {TensorAt(item, "photo"),
          TensorAt(item, "levels"),
          TensorAt(item, "mask"),
          {real(place, "x"), real(place, "y"), real(place, "width"), real(place, "height"), real(place, "angle")},
          {FloatsAt<9>(look, "colours"), FloatsAt<3>(look, "offset"), real(look, "blur"),
           Single(look.Get("noise"), "noise"), Whole(look.Get("seed"), "seed")}};
}

struct Boxed {
  Tensor tensor;
  size_t top, left;
  Extent part;
};

Boxed BoxedOf(Napi::Value value, const char* name) {
  const Record item(value, name);
  const auto box =
      List(item.Get("box"), "box", [](Napi::Value side, const char* key) { return Whole(side, key, kLongestSide); });
  if (box.size() != 4) Expected(value.Env(), "four numbers", "box");
  return {TensorAt(item, "tensor"), box[1], box[0], {box[3], box[2]}};
}

struct Stepped {
  Tensor levels, mask, gradient, moments;
  PatchRule rule;

  std::array<const void*, 2> Changed() const { return {levels.raw(), moments.raw()}; }
  std::array<const void*, 2> Read() const { return {mask.raw(), gradient.raw()}; }
};

Stepped SteppedOf(Napi::Value value, const char* name) {
  const Record item(value, name), rule(item.Get("rule"), "rule");
  const auto real = [&](const char* key) { return Single(rule.Get(key), key); };
  return {TensorAt(item, "levels"),
          TensorAt(item, "mask"),
          TensorAt(item, "gradient"),
          TensorAt(item, "moments"),
          {static_cast<Optimizer>(Whole(rule.Get("optimizer"), "optimizer", 2)), real("rate"), real("momentum"),
           real("smooth"), Whole(rule.Get("taken"), "taken")}};
}

}  // namespace

void ExportPatches(Napi::Object exports) {
  Export(exports, "paste", [](Info info) {
    return Batch(info, List(info[0], "items", PastedOf), [](const Pasted& item) {
      Tensor out(DataType::kUint8, item.photo.shape());
      std::copy_n(item.photo.levels(), out.size(), out.levels());
      Paste(item.Open(), item.levels.floats(), out.levels());
      return out;
    });
  });
  Export(exports, "pasteAdjoint", [](Info info) {
    return Batch(info, List(info[0], "items", PastedOf), [](const Pasted& item) {
      Tensor gradient(DataType::kFloat32, item.levels.shape());
      PasteAdjoint(item.Open(), item.photo.floats(), gradient.floats());
      return gradient;
    });
  });
  Export(exports, "cover", [](Info info) {
    const Extent grid{Whole(info[1], "rows", kMostCells), Whole(info[2], "columns", kMostCells)};
    return Batch(info, List(info[0], "items", PastedOf), [grid](const Pasted& item) {
      Tensor shares(DataType::kFloat32, {static_cast<int64_t>(grid.rows), static_cast<int64_t>(grid.columns)});
      Cover(item.Open(), grid, shares.floats());
      return shares;
    });
  });
  Export(exports, "patchStep", [](Info info) {
    return BatchInPlace(info, List(info[0], "items", SteppedOf), [](const Stepped& item) {
      const Extent patch = ExtentOf(item.levels);
      const Shape& shape = item.levels.shape();
      Require(item.mask.shape() == Shape{shape[0], shape[1]} && item.gradient.shape() == shape &&
                  item.moments.shape() == Shape{2, shape[0], shape[1], 3},
              "Expected a mask, a gradient and two moments of the patch's size.");
      return PatchStep(patch, item.mask.levels(), item.gradient.floats(), item.rule, item.moments.floats(),
                       item.levels.floats());
    });
  });
  Export(exports, "crop", [](Info info) {
    return Batch(info, List(info[0], "items", BoxedOf), [](const Boxed& item) {
      const Extent whole = ExtentOf(item.tensor);
      Require(item.part.rows <= whole.rows && item.part.columns <= whole.columns,
              "Expected a box that lies inside the picture.");
      Tensor out(DataType::kUint8, {static_cast<int64_t>(item.part.rows), static_cast<int64_t>(item.part.columns), 3});
      Crop(item.tensor.levels(), whole, item.top, item.left, item.part, out.levels());
      return out;
    });
  });
}

}  // namespace ragproof::binding
