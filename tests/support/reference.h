#ifndef MUSTER_TESTS_SUPPORT_REFERENCE_H_
#define MUSTER_TESTS_SUPPORT_REFERENCE_H_

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "muster/dtype.h"

// What reductions must give, worked out an element at a time from the
// definitions of the formats. It shares no code with the kernels.
namespace muster::reference {

// An element's bits, in the low bytes.
using Bits = uint64_t;

double Decode(DType dtype, Bits bits);
// Rounds to nearest, ties to even. NaN becomes the positive quiet one.
Bits Encode(DType dtype, double value);

Bits Reduce(DType dtype, ReduceOp op, const std::vector<Bits>& operands,
            double factor = 1);

// A value such that the reduction of up to 16 does not depend on their order.
Bits Draw(DType dtype, ReduceOp op, std::mt19937_64& random);

// The same two on an element's bytes, which serves complex dtypes too.
std::string ReduceElements(DType dtype, ReduceOp op,
                           const std::vector<std::string>& operands,
                           double factor);
std::string DrawElement(DType dtype, ReduceOp op, std::mt19937_64& random);

// `count` elements that repeat `pattern`.
std::string Repeat(DType dtype, const std::vector<Bits>& pattern,
                   int64_t count);

// Every dtype with every op that has a meaning for it.
std::vector<std::pair<DType, ReduceOp>> AllReductions();

}  // namespace muster::reference

#endif  // MUSTER_TESTS_SUPPORT_REFERENCE_H_
