#include <algorithm>

#include "base/check.h"
#include "batch.h"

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

// `tensor` is a photo, or a gradient of its size.
struct Pasted {
  Tensor tensor, levels, mask;
  Placement placement;
  Look look;

  Pasting Open(const Site& site) const {
    const Extent patch = ExtentOf(levels);
    Require(mask.shape() == Shape{levels.shape()[0], levels.shape()[1]}, "Expected a mask of the patch's size.");
    return {ExtentOf(tensor), patch, site.Levels(mask), placement, look};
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
  const auto box = BoxAt(item);
  return {TensorAt(item, "tensor"), box[1], box[0], {box[3], box[2]}};
}

// `tensor` holds the patch's levels.
struct Stepped {
  Tensor tensor, mask, gradient, moments;
  PatchRule rule;

  std::array<const void*, 2> Changed() const { return {tensor.identity(), moments.identity()}; }
  std::array<const void*, 2> Read() const { return {mask.identity(), gradient.identity()}; }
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
    return BatchAnywhere(info, List(info[0], "items", PastedOf), [](Site& site, const Pasted& item) {
      return PasteJob{item.Open(site), site.Floats(item.levels), site.Levels(item.tensor),
                      site.NewLevels(item.tensor.shape())};
    });
  });
  Export(exports, "pasteAdjoint", [](Info info) {
    return BatchAnywhere(info, List(info[0], "items", PastedOf), [](Site& site, const Pasted& item) {
      return PasteAdjointJob{item.Open(site), site.Floats(item.tensor), site.NewFloats(item.levels.shape())};
    });
  });
  Export(exports, "cover", [](Info info) {
    const Extent grid{Whole(info[1], "rows", kMostCells), Whole(info[2], "columns", kMostCells)};
    return Batch(info, List(info[0], "items", PastedOf), [grid](const Pasted& item) {
      Tensor shares(DataType::kFloat32, {static_cast<int64_t>(grid.rows), static_cast<int64_t>(grid.columns)});
      Cover(item.Open(Site(nullptr)), grid, shares.floats());
      return shares;
    });
  });
  Export(exports, "patchStep", [](Info info) {
    return BatchInPlace(info, List(info[0], "items", SteppedOf), [](Site& site, const Stepped& item) {
      const Extent patch = ExtentOf(item.tensor);
      const Shape& shape = item.tensor.shape();
      Require(item.mask.shape() == Shape{shape[0], shape[1]} && item.gradient.shape() == shape &&
                  item.moments.shape() == Shape{2, shape[0], shape[1], 3},
              "Expected a mask, a gradient and two moments of the patch's size.");
      return PatchStepJob{patch,     site.Levels(item.mask),    site.Floats(item.gradient),
                          item.rule, site.Floats(item.moments), site.Floats(item.tensor)};
    });
  });
  Export(exports, "crop", [](Info info) {
    return BatchAnywhere(info, List(info[0], "items", BoxedOf), [](Site& site, const Boxed& item) {
      const Extent whole = ExtentOf(item.tensor);
      Require(item.part.rows <= whole.rows && item.part.columns <= whole.columns,
              "Expected a box that lies inside the picture.");
      return CropJob{
          site.Levels(item.tensor), {whole, item.part, item.top, item.left}, site.NewLevels(ShapeOf(item.part))};
    });
  });
}

}  // namespace ragproof::binding
