#include "kernels/filters.h"

#include "batch.h"

namespace ragproof::binding {
namespace {

size_t Side(Napi::Value value, const char* name) { return Whole(value, name, kLongestSide); }

Extent SizeAt(const Record& item, const char* name) {
  const Record size(item.Get(name), name);
  return {Side(size.Get("height"), "height"), Side(size.Get("width"), "width")};
}

Inset InsetOf(const Record& item) {
  const auto box = BoxAt(item);
  return {SizeAt(item, "whole"), {box[3], box[2]}, box[1], box[0]};
}

// `tensor` is a picture of `source`, or a gradient of the whole's size.
struct Fitted {
  Tensor tensor;
  Extent source;
  Filter filter;
  Inset inset;
};

Fitted FittedOf(Napi::Value value, const char* name) {
  const Record item(value, name);
  return {TensorAt(item, "tensor"), SizeAt(item, "source"), static_cast<Filter>(Whole(item.Get("filter"), "filter", 5)),
          InsetOf(item)};
}

// `tensor` is a gradient of the part's size.
struct Cropped {
  Tensor tensor;
  Inset inset;
};

Cropped CroppedOf(Napi::Value value, const char* name) {
  const Record item(value, name);
  return {TensorAt(item, "seed"), InsetOf(item)};
}

struct Seeded {
  Tensor pixels, seed;
};

Seeded SeededOf(Napi::Value value, const char* name) {
  const Record item(value, name);
  return {TensorAt(item, "pixels"), TensorAt(item, "seed")};
}

Tensor TensorOf(Napi::Value value, const char* name) { return Open<Tensor>(value, name); }

}  // namespace

void ExportFilters(Napi::Object exports) {
  Export(exports, "reduceDepth", [](Info info) {
    const size_t bits = Whole(info[1], "bits");
    return Batch(info, List(info[0], "pictures", TensorOf), [bits](const Tensor& pixels) {
      Tensor out(DataType::kUint8, pixels.shape());
      ReduceDepth(pixels.levels(), pixels.size(), bits, out.levels());
      return out;
    });
  });
  Export(exports, "median", [](Info info) {
    const size_t window = Whole(info[1], "window");
    return Batch(info, List(info[0], "pictures", TensorOf), [window](const Tensor& pixels) {
      Tensor out(DataType::kUint8, pixels.shape());
      Median(pixels.levels(), ExtentOf(pixels), window, out.levels());
      return out;
    });
  });
  Export(exports, "medianAdjoint", [](Info info) {
    const size_t window = Whole(info[1], "window");
    const auto tolerance = static_cast<int>(Whole(info[2], "tolerance", 255));
    return Batch(info, List(info[0], "items", SeededOf), [=](const Seeded& item) {
      Require(item.seed.shape() == item.pixels.shape(), "Expected a seed of the picture's size.");
      Tensor gradient(DataType::kFloat32, item.seed.shape());
      MedianAdjoint(item.pixels.levels(), ExtentOf(item.pixels), window, tolerance, item.seed.floats(),
                    gradient.floats());
      return gradient;
    });
  });
  Export(exports, "fit", [](Info info) {
    return BatchAnywhere(info, List(info[0], "items", FittedOf), [](Site& site, const Fitted& item) {
      Require(item.tensor.shape() == ShapeOf(item.source), "Expected pixels of the source's size.");
      return FitJob{site.Levels(item.tensor), item.source, item.filter, item.inset,
                    site.NewLevels(ShapeOf(item.inset.whole))};
    });
  });
  Export(exports, "fitAdjoint", [](Info info) {
    return BatchAnywhere(info, List(info[0], "items", FittedOf), [](Site& site, const Fitted& item) {
      Require(item.tensor.shape() == ShapeOf(item.inset.whole), "Expected a seed of the whole's size.");
      return FitAdjointJob{site.Floats(item.tensor), item.source, item.filter, item.inset,
                           site.NewFloats(ShapeOf(item.source))};
    });
  });
  Export(exports, "cropAdjoint", [](Info info) {
    return BatchAnywhere(info, List(info[0], "items", CroppedOf), [](Site& site, const Cropped& item) {
      Require(item.tensor.shape() == ShapeOf(item.inset.part), "Expected a seed of the box's size.");
      return CropAdjointJob{site.Floats(item.tensor), item.inset, site.NewFloats(ShapeOf(item.inset.whole))};
    });
  });
}

}  // namespace ragproof::binding
