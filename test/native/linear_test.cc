#include "kernels/linear.h"

#include <stdexcept>

#include "each_isa.h"
#include "plain_layers.h"

namespace ragproof {
namespace {

SUITE_FOR_EACH_ISA(LinearTest);

constexpr Packing kPackings[] = {Packing::kFloat32, Packing::kInt8, Packing::kRotatedInt8, Packing::kInt16};

struct Layer {
  size_t rows, depth, columns;
  Floats weights = RandomFloats(depth * columns, 1, 0.1f), x = RandomFloats(rows * depth, 2, 2);
  Floats bias = RandomFloats(columns, 3, 5), residual = RandomFloats(rows * columns, 4, 5),
         scale = RandomFloats(columns, 8);
  Floats gain = RandomFloats(depth, 5), shift = RandomFloats(depth, 6), gate = RandomFloats(rows * depth, 7, 2);

  LinearArguments Bare() const { return {rows, x.data(), nullptr}; }
  Tensor Pack(Packing packing) const { return PackedMatrix::Pack(weights.data(), depth, columns, false, packing); }
};

Floats Apply(const Tensor& packed, LinearArguments in) {
  const PackedMatrix matrix(packed.levels(), packed.bytes());
  Floats y = Unwritten(in.rows * matrix.columns());
  in.y = y.data();
  Linear(matrix, in);
  return y;
}

Doubles PlainPrologue(const LinearArguments& in, size_t row, size_t depth) {
  const auto activate = [&](double x) { return plain::Activate(in.activation, x); };
  Doubles x(in.x + row * depth, in.x + (row + 1) * depth);
  if (in.gain) x = plain::Standardize(x, in.epsilon);
  for (size_t k = 0; k < depth; ++k) {
    if (in.gain) {
      x[k] = x[k] * in.gain[k] + in.shift[k];
    } else {
      x[k] = in.gate ? x[k] * plain::Slope(activate, in.gate[row * depth + k]) : activate(x[k]);
    }
  }
  return x;
}

void ExpectPlainResult(const Layer& layer, const LinearArguments& in) {
  Doubles expected, typical;
  for (size_t row = 0; row < layer.rows; ++row) {
    const Doubles x = PlainPrologue(in, row, layer.depth);
    const double length = Length(x.data(), layer.depth);
    for (size_t column = 0; column < layer.columns; ++column) {
      const double scale = in.scale ? in.scale[column] : 1;
      double sum = in.bias ? in.bias[column] : 0.0, power = 0;
      for (size_t k = 0; k < layer.depth; ++k) {
        const double weight = layer.weights[k * layer.columns + column];
        sum += x[k] * weight;
        power += weight * weight;
      }
      expected.push_back(sum * scale + (in.residual ? in.residual[expected.size()] : 0.0));
      typical.push_back(std::abs(scale) * length * std::sqrt(power / static_cast<double>(layer.depth)));
    }
  }
  for (Packing packing : kPackings) {
    SCOPED_TRACE(testing::Message() << "packing " << static_cast<int>(packing));
    const Floats actual = OnAnyThreads([&] { return Apply(layer.Pack(packing), in); });
    if (packing == Packing::kFloat32) {
      EXPECT_TRUE(Near(actual, expected, 1e-5));
      continue;
    }
    // The coarsest codes have a deviation of about 18, so rounding costs about 2% of a typical product. Allow six
    // times.
    const double share = packing == Packing::kInt16 ? 0.002 : 0.12;
    for (size_t i = 0; i < actual.size(); ++i)
      ASSERT_NEAR(actual[i], expected[i], share * typical[i] + 1e-5) << "value " << i;
  }
}

TEST_P(LinearTest, MatchesThePlainProductAtRaggedSizes) {
  const size_t shapes[][3] = {{1, 1, 1},    {2, 63, 7},   {12, 64, 32}, {25, 65, 133},
                              {5, 128, 17}, {3, 256, 33}, {2, 700, 9}};
  for (const auto& shape : shapes) {
    SCOPED_TRACE(testing::Message() << "depth " << shape[1]);
    const Layer layer{shape[0], shape[1], shape[2]};
    ExpectPlainResult(layer, layer.Bare());
  }
}

TEST_P(LinearTest, MatchesThePlainLayerWithEveryPrologueAndEpilogue) {
  const Layer layer{3, 70, 37};
  std::vector<LinearArguments> prologues = {layer.Bare()};
  prologues[0].gain = layer.gain.data();
  prologues[0].shift = layer.shift.data();
  prologues[0].epsilon = 0.1f;
  for (Activation kind : {Activation::kNone, Activation::kGelu, Activation::kGeluTanh, Activation::kQuickGelu}) {
    for (const float* gate : {static_cast<const float*>(nullptr), layer.gate.data()}) {
      prologues.push_back(layer.Bare());
      prologues.back().activation = kind;
      prologues.back().gate = gate;
    }
  }
  for (size_t prologue = 0; prologue < prologues.size(); ++prologue) {
    for (int epilogue = 0; epilogue < 8; ++epilogue) {
      SCOPED_TRACE(testing::Message() << "prologue " << prologue << ", epilogue " << epilogue);
      LinearArguments in = prologues[prologue];
      if (epilogue & 1) in.bias = layer.bias.data();
      if (epilogue & 2) in.residual = layer.residual.data();
      if (epilogue & 4) in.scale = layer.scale.data();
      ExpectPlainResult(layer, in);
    }
  }
}

// Enough rows for one thread to take them in two blocks, and for three to take a block each.
TEST_P(LinearTest, MatchesThePlainLayerInBlocksOfRows) {
  const Layer layer{301, 9, 5};
  LinearArguments in = layer.Bare();
  in.activation = Activation::kGelu;
  in.gate = layer.gate.data();
  in.residual = layer.residual.data();
  ExpectPlainResult(layer, in);
}

// Each height of a last tile has code of its own.
TEST_P(LinearTest, ARowDoesNotDependOnHowManyFollowIt) {
  const Layer layer{14, 70, 37};
  for (Packing packing : kPackings) {
    const Tensor packed = layer.Pack(packing);
    const Floats all = Apply(packed, layer.Bare());
    for (LinearArguments in = layer.Bare(); in.rows > 0; --in.rows) {
      EXPECT_TRUE(SameBits(Apply(packed, in), Floats(all.data(), all.data() + in.rows * layer.columns))) << in.rows;
    }
  }
}

TEST_P(LinearTest, TransposedWeightsGiveTheSameResult) {
  const Layer layer{3, 70, 37};
  Floats turned(layer.weights.size());
  for (size_t i = 0; i < turned.size(); ++i) turned[i % 37 * 70 + i / 37] = layer.weights[i];
  for (Packing packing : kPackings) {
    EXPECT_TRUE(SameBits(Apply(PackedMatrix::Pack(turned.data(), 70, 37, true, packing), layer.Bare()),
                         Apply(layer.Pack(packing), layer.Bare())));
  }
}

TEST_P(LinearTest, ANaNReachesItsOwnRowAndNoOther) {
  Layer layer{3, 70, 9};
  layer.x[70 + 13] = NAN;
  for (Packing packing : kPackings) {
    const Floats y = Apply(layer.Pack(packing), layer.Bare());
    for (size_t i = 0; i < y.size(); ++i) EXPECT_EQ(std::isnan(y[i]), i / 9 == 1) << "value " << i;
  }
}

TEST_P(LinearTest, RefusesBytesThatAreNotAPackedMatrix) {
  const Tensor packed = Layer{1, 5, 5}.Pack(Packing::kInt8);
  EXPECT_THROW(PackedMatrix(packed.levels(), 3), std::invalid_argument);
  EXPECT_THROW(PackedMatrix(packed.levels(), packed.bytes() - 1), std::invalid_argument);
}

}  // namespace
}  // namespace ragproof
