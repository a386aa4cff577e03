#ifndef MUSTER_EXAMPLES_MLP_H_
#define MUSTER_EXAMPLES_MLP_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "examples/fashion_mnist.h"

namespace example {

// A perceptron with one hidden layer of ReLUs and a softmax loss.
class Mlp {
 public:
  static constexpr int kHidden = 128;
  // The parameters, in the order of the forward pass.
  enum Parameter { kWeights1, kBiases1, kWeights2, kBiases2, kParameters };

  explicit Mlp(uint32_t seed);

  absl::Span<float> parameter(int which) {
    return absl::MakeSpan(parameters_[which]);
  }

  int Classify(absl::Span<const uint8_t> image) const;

  // Runs a batch forward and returns its mean loss. The two backward passes
  // follow in this order, and write the gradients of that loss.
  float Forward(const Dataset& data, absl::Span<const size_t> batch);
  void BackwardLayer2(absl::Span<float> weights, absl::Span<float> biases);
  void BackwardLayer1(absl::Span<float> weights,
                      absl::Span<float> biases) const;

 private:
  struct Sample {
    absl::Span<const uint8_t> image;
    // Each holds a layer's outputs, and later the loss's gradient for them.
    std::array<float, kHidden> hidden;
    std::array<float, Dataset::kClasses> scores;
  };

  Sample Evaluate(absl::Span<const uint8_t> image) const;

  // Weights have a row for each input.
  std::array<std::vector<float>, kParameters> parameters_;
  std::vector<Sample> batch_;
};

}  // namespace example

#endif  // MUSTER_EXAMPLES_MLP_H_
