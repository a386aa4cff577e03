#ifndef MUSTER_TESTS_SUPPORT_GUARDED_TENSOR_H_
#define MUSTER_TESTS_SUPPORT_GUARDED_TENSOR_H_

#include <random>
#include <string>
#include <vector>

#include "muster/tensor.h"

namespace muster {

enum class Memory { kHeap, kShared, kStrided };

// A tensor with guard bytes around it, to detect writes out of bounds. A
// strided tensor also has gaps between its elements, and its dimensions are
// laid out in a random order and direction.
class GuardedTensor {
 public:
  // `bytes` are its elements in row-major order.
  GuardedTensor(DType dtype, const Shape& shape, const std::string& bytes,
                Memory memory, std::mt19937_64& random);

  const Tensor& tensor() const { return tensor_; }
  // Whether it has these elements, and the guards and gaps are untouched.
  bool Holds(const std::string& bytes) const;

 private:
  void Spread(const std::string& bytes, char* base) const;

  Shape strides_;
  // The offset of the tensor's first element in `memory_`, in elements.
  int64_t origin_ = 1;
  Tensor memory_;
  Tensor tensor_;
};

}  // namespace muster

#endif  // MUSTER_TESTS_SUPPORT_GUARDED_TENSOR_H_
