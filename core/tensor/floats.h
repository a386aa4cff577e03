#ifndef MUSTER_CORE_TENSOR_FLOATS_H_
#define MUSTER_CORE_TENSOR_FLOATS_H_

#include <cstddef>

#include "muster/dtype.h"

namespace muster {

// One element of a float dtype at a time, for where speed does not matter.

double LoadFloat(DType dtype, const std::byte* element);

// Rounds once, to nearest and ties to even. What is too large becomes infinity,
// or NaN in float8_e4m3fn, which has none.
void StoreFloat(DType dtype, double value, std::byte* element);

}  // namespace muster

#endif  // MUSTER_CORE_TENSOR_FLOATS_H_
