#ifndef MUSTER_EXAMPLES_FASHION_MNIST_H_
#define MUSTER_EXAMPLES_FASHION_MNIST_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace example {

// Fashion-MNIST, by Zalando Research: grey pictures of clothes in ten classes.
struct Dataset {
  static constexpr int kPixels = 28 * 28;
  static constexpr int kClasses = 10;

  // `part` is "train" or "t10k".
  static absl::StatusOr<Dataset> Load(const std::string& folder,
                                      const std::string& part);

  size_t size() const { return labels.size(); }
  absl::Span<const uint8_t> image(size_t i) const {
    return absl::MakeConstSpan(pixels).subspan(i * kPixels, kPixels);
  }

  std::vector<uint8_t> pixels;
  std::vector<uint8_t> labels;
};

}  // namespace example

#endif  // MUSTER_EXAMPLES_FASHION_MNIST_H_
