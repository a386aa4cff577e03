#include "examples/mlp.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace example {
namespace {

constexpr size_t kClasses = Dataset::kClasses;

float Brightness(uint8_t pixel) { return static_cast<float>(pixel) / 255; }

// to += factor * from. Half of the pixels and of the ReLUs are zero.
template <size_t kLength>
void AddScaled(float* __restrict to, float factor,
               const float* __restrict from) {
  if (factor == 0) return;
  for (size_t i = 0; i < kLength; ++i) to[i] += factor * from[i];
}

std::vector<float> RandomWeights(size_t inputs, size_t outputs,
                                 std::mt19937& random) {
  std::normal_distribution<float> normal(
      0, std::sqrt(2 / static_cast<float>(inputs)));
  std::vector<float> weights(inputs * outputs);
  std::generate(weights.begin(), weights.end(), [&] { return normal(random); });
  return weights;
}

}  // namespace

Mlp::Mlp(uint32_t seed) {
  std::mt19937 random(seed);
  parameters_ = {RandomWeights(Dataset::kPixels, kHidden, random),
                 std::vector<float>(kHidden),
                 RandomWeights(kHidden, kClasses, random),
                 std::vector<float>(kClasses)};
}

Mlp::Sample Mlp::Evaluate(absl::Span<const uint8_t> image) const {
  Sample sample = {image};
  std::copy_n(parameters_[kBiases1].begin(), kHidden, sample.hidden.begin());
  for (size_t i = 0; i < image.size(); ++i)
    AddScaled<kHidden>(sample.hidden.data(), Brightness(image[i]),
                       &parameters_[kWeights1][i * kHidden]);
  std::copy_n(parameters_[kBiases2].begin(), kClasses, sample.scores.begin());
  for (size_t i = 0; i < kHidden; ++i) {
    sample.hidden[i] = std::max(sample.hidden[i], 0.0F);
    AddScaled<kClasses>(sample.scores.data(), sample.hidden[i],
                        &parameters_[kWeights2][i * kClasses]);
  }
  return sample;
}

int Mlp::Classify(absl::Span<const uint8_t> image) const {
  const Sample sample = Evaluate(image);
  return static_cast<int>(
      std::max_element(sample.scores.begin(), sample.scores.end()) -
      sample.scores.begin());
}

float Mlp::Forward(const Dataset& data, absl::Span<const size_t> batch) {
  const float share = 1 / static_cast<float>(batch.size());
  float loss = 0;
  batch_.clear();
  for (const size_t index : batch) {
    auto& scores = batch_.emplace_back(Evaluate(data.image(index))).scores;
    const float highest = *std::max_element(scores.begin(), scores.end());
    for (float& score : scores) score = std::exp(score - highest);
    const float total = std::accumulate(scores.begin(), scores.end(), 0.0F);
    loss -= share * std::log(scores[data.labels[index]] / total);
    for (float& score : scores) score *= share / total;
    scores[data.labels[index]] -= share;
  }
  return loss;
}

void Mlp::BackwardLayer2(absl::Span<float> weights, absl::Span<float> biases) {
  std::fill(weights.begin(), weights.end(), 0);
  std::fill(biases.begin(), biases.end(), 0);
  for (Sample& sample : batch_) {
    AddScaled<kClasses>(biases.data(), 1, sample.scores.data());
    for (size_t i = 0; i < kHidden; ++i) {
      if (sample.hidden[i] == 0) continue;
      AddScaled<kClasses>(&weights[i * kClasses], sample.hidden[i],
                          sample.scores.data());
      sample.hidden[i] =
          std::inner_product(sample.scores.begin(), sample.scores.end(),
                             &parameters_[kWeights2][i * kClasses], 0.0F);
    }
  }
}

void Mlp::BackwardLayer1(absl::Span<float> weights,
                         absl::Span<float> biases) const {
  std::fill(weights.begin(), weights.end(), 0);
  std::fill(biases.begin(), biases.end(), 0);
  for (const Sample& sample : batch_) {
    AddScaled<kHidden>(biases.data(), 1, sample.hidden.data());
    for (size_t i = 0; i < sample.image.size(); ++i)
      AddScaled<kHidden>(&weights[i * kHidden], Brightness(sample.image[i]),
                         sample.hidden.data());
  }
}

}  // namespace example
