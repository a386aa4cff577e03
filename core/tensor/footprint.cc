// Two tensors share a byte if some choice of indexes in each gives the same
// address. That is a linear equation in bounded whole numbers,
//
//   stride[0] * x[0] + stride[1] * x[1] + ... = target,  0 <= x[i] <= most[i],
//
// which is hard in general. The views that slicing and transposing make are
// decided in a few steps, at any size.

#include "core/tensor/footprint.h"

#include <algorithm>
#include <numeric>

namespace muster {
namespace {

using Term = Footprint::Term;
using Terms = Footprint::Terms;

// A search may take this many steps, and a few more for each element. So it
// never costs much more than copying the tensors does.
constexpr int64_t kSearchSteps = int64_t{1} << 22;
constexpr int64_t kSearchStepsPerElement = 4;

bool HasSmallerStride(const Term& a, const Term& b) {
  return a.stride < b.stride;
}

// A depth-first search that chooses the largest stride's index first.
class Search {
 public:
  Search(Terms terms, int64_t elements)
      : steps_left_(kSearchSteps + kSearchStepsPerElement * elements) {
    std::sort(terms.begin(), terms.end(), HasSmallerStride);
    for (const Term& term : terms) {
      if (term.stride > 0 && term.most > 0) Add(term);
    }
    reach_.push_back(0);
    for (const Term& term : terms_)
      reach_.push_back(reach_.back() + term.stride * term.most);
  }

  Sharing Solve(int64_t target) {
    return Reaches(terms_.size(), target) ? Sharing::kYes
           : steps_left_ < 0              ? Sharing::kUndecided
                                          : Sharing::kNo;
  }

 private:
  // If a smaller term reaches all its multiples up to this term's stride, the
  // two terms are merged by extending the smaller one.
  void Add(const Term& term) {
    for (Term& smaller : terms_) {
      const int64_t ratio = term.stride / smaller.stride;
      if (term.stride % smaller.stride == 0 && ratio <= smaller.most + 1) {
        smaller.most += ratio * term.most;
        return;
      }
    }
    terms_.push_back(term);
  }

  // Whether the `count` smallest terms can add up to `target`.
  bool Reaches(size_t count, int64_t target) {
    if (--steps_left_ < 0 || target < 0 || target > reach_[count]) return false;
    if (count == 0) return true;
    // The larger terms give only multiples of their common divisor, and the
    // smaller ones must make up the remainder.
    int64_t divisor = 0;
    for (size_t i = count; i-- > 0;) {
      divisor = std::gcd(divisor, terms_[i].stride);
      if (target % divisor > reach_[i]) return false;
    }
    const Term& term = terms_[count - 1];
    for (int64_t index = std::min(term.most, target / term.stride);
         index >= 0 && steps_left_ >= 0 &&
         target - index * term.stride <= reach_[count - 1];
         --index) {
      if (Reaches(count - 1, target - index * term.stride)) return true;
    }
    return false;
  }

  // By ascending stride.
  Terms terms_;
  // The most that the first i terms add up to.
  absl::InlinedVector<int64_t, 8> reach_;
  int64_t steps_left_;
};

Terms WithPositiveStrides(Terms terms) {
  for (Term& term : terms) term.stride = std::abs(term.stride);
  return terms;
}

}  // namespace

Footprint::Footprint(const Tensor& tensor)
    : element_bytes_(SizeOf(tensor.dtype())), count_(tensor.count()) {
  const auto [first, last] = tensor.extent();
  begin_ = reinterpret_cast<intptr_t>(first);
  end_ = reinterpret_cast<intptr_t>(last);
  for (size_t d = tensor.strides().size(); d-- > 0;) {
    if (tensor.shape()[d] == 1) continue;
    const Term outer = {tensor.strides()[d] * element_bytes_,
                        tensor.shape()[d] - 1};
    Term* inner = dimensions_.empty() ? nullptr : &dimensions_.back();
    if (inner != nullptr && inner->stride * (inner->most + 1) == outer.stride) {
      inner->most += (inner->most + 1) * outer.most;
    } else {
      dimensions_.push_back(outer);
    }
  }
}

Sharing Footprint::Overlaps(const Footprint& other) const {
  if (end_ <= other.begin_ || other.end_ <= begin_) return Sharing::kNo;
  if (dimensions_.empty() && other.dimensions_.empty()) return Sharing::kYes;
  // Offsets in this tensor count up from its first byte, and offsets in the
  // other tensor count down from its last byte.
  Terms terms;
  for (const Footprint* side : {this, &other}) {
    for (const Term& term : WithPositiveStrides(side->dimensions_))
      terms.push_back(term);
    const int64_t run = side->dimensions_.empty() ? side->end_ - side->begin_
                                                  : side->element_bytes_;
    terms.push_back({1, run - 1});
  }
  return Search(std::move(terms), count_ + other.count_)
      .Solve(other.end_ - 1 - begin_);
}

Sharing Footprint::OverlapsItself() const {
  if (dimensions_.empty()) return Sharing::kNo;
  if (count_ * element_bytes_ > end_ - begin_) return Sharing::kYes;
  Terms sorted = WithPositiveStrides(dimensions_);
  std::sort(sorted.begin(), sorted.end(), HasSmallerStride);
  // Of the dimensions in which two elements differ, take the one with the
  // largest stride. At least one step forward in it must be undone by steps in
  // either direction in the smaller ones.
  Terms smaller;
  int64_t span = 0;
  for (const Term& term : sorted) {
    if (term.stride <= span) {
      Terms terms = smaller;
      terms.push_back({term.stride, term.most - 1});
      const Sharing found =
          Search(std::move(terms), count_).Solve(span - term.stride);
      if (found != Sharing::kNo) return found;
    }
    smaller.push_back({term.stride, 2 * term.most});
    span += term.stride * term.most;
  }
  return Sharing::kNo;
}

}  // namespace muster
