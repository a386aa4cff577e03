#ifndef MUSTER_CORE_TENSOR_FLOATS_H_
#define MUSTER_CORE_TENSOR_FLOATS_H_

#include <cstddef>

#include "muster/dtype.h"

namespace muster {

// These functions convert one element of a float dtype at a time. Use them only
// where speed does not matter.

double LoadFloat(DType dtype, const std::byte* element);

// Rounds once, to nearest with ties to even. A value that is too large becomes
// infinity, or NaN in float8_e4m3fn, which has no infinity.
void StoreFloat(DType dtype, double value, std::byte* element);

}  // namespace muster

#endif  // MUSTER_CORE_TENSOR_FLOATS_H_
