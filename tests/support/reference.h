#ifndef MUSTER_TESTS_SUPPORT_REFERENCE_H_
#define MUSTER_TESTS_SUPPORT_REFERENCE_H_

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "muster/dtype.h"

// A reference implementation of the reductions. It computes one element at a
// time from the definitions of the number formats, and shares no code with the
// kernels.
namespace muster::reference {

// An element's bits, in the low bytes.
using Bits = uint64_t;

double Decode(DType dtype, Bits bits);
// Rounds to nearest, ties to even. NaN becomes the positive quiet one.
Bits Encode(DType dtype, double value);

Bits Reduce(DType dtype, ReduceOp op, const std::vector<Bits>& operands,
            double factor = 1);

// Returns a random value. The reduction of up to 16 such values does not depend
// on their order.
Bits Draw(DType dtype, ReduceOp op, std::mt19937_64& random);

// Like Reduce() and Draw(), but on an element's bytes, so that they also work
// for complex dtypes.
std::string ReduceElements(DType dtype, ReduceOp op,
                           const std::vector<std::string>& operands,
                           double factor);
std::string DrawElement(DType dtype, ReduceOp op, std::mt19937_64& random);

// `count` elements that repeat `pattern`.
std::string Repeat(DType dtype, const std::vector<Bits>& pattern,
                   int64_t count);

// Returns all valid pairs of a dtype and a reduce op.
std::vector<std::pair<DType, ReduceOp>> AllReductions();

}  // namespace muster::reference

#endif  // MUSTER_TESTS_SUPPORT_REFERENCE_H_
