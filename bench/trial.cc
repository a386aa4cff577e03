#include "bench/trial.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "core/tensor/floats.h"

namespace muster::bench {
namespace {

constexpr int kPeriod = 13;
constexpr int64_t kTile = int64_t{kPeriod} * 256;

double Given(int base, int rank, int part) { return base + rank + 2 * part; }

// The start of a part of `count` elements, which repeats it to its end.
std::vector<std::byte> Tile(DType dtype, int64_t count, int round,
                            absl::FunctionRef<double(int)> value) {
  const int64_t size = SizeOf(dtype);
  std::vector<std::byte> tile(std::min(count, kTile) * size);
  for (int i = 0; i < std::min<int64_t>(count, kPeriod); ++i)
    StoreFloat(dtype, value((i + round) % kPeriod), &tile[i * size]);
  for (size_t done = kPeriod * size; done < tile.size(); done *= 2)
    std::memcpy(&tile[done], tile.data(), std::min(done, tile.size() - done));
  return tile;
}

bool Holds(DType dtype, double value) {
  std::byte element[sizeof(double)];
  StoreFloat(dtype, value, element);
  return LoadFloat(dtype, element) == value;
}

}  // namespace

Trial::Trial(Collective collective, DType dtype, int64_t bytes, int rank,
             int ranks)
    : collective_(collective),
      dtype_(dtype),
      bytes_(bytes),
      rank_(rank),
      ranks_(ranks) {
  using enum Collective;
  if (collective == kScatter || collective == kReduceScatter ||
      collective == kAllToAll)
    input_parts_ = ranks;
  if (collective == kScatter || collective == kReduceScatter ||
      collective == kSend)
    output_parts_ = 1;
  if (collective == kAllGather || collective == kGather ||
      collective == kAllToAll)
    output_parts_ = ranks;
  part_ = std::max<int64_t>(
      1, bytes / SizeOf(dtype) / std::max(input_parts_, output_parts_));
}

double Trial::Expected(int base, int part, int calls) const {
  const auto sum = [&](int of_part) {
    return ranks_ * (Given(base, 0, of_part) + (ranks_ - 1) / 2.0);
  };
  switch (collective_) {
    case Collective::kAllReduce: {
      // Each call sums the last one's result.
      double value = sum(0);
      for (int call = 1; call < calls; ++call) value *= ranks_;
      return value;
    }
    case Collective::kReduce:
      return Given(base, ranks_ - 1, 0);
    case Collective::kBroadcast:
      return Given(base, 0, 0);
    case Collective::kAllGather:
    case Collective::kGather:
      return Given(base, part, 0);
    case Collective::kScatter:
      return Given(base, 0, rank_);
    case Collective::kReduceScatter:
      return sum(rank_);
    case Collective::kAllToAll:
      return Given(base, part, rank_);
    case Collective::kSend:
      return Given(base, (rank_ + ranks_ - 1) % ranks_, 0);
    case Collective::kBarrier:
      break;
  }
  return Given(base, rank_, 0);
}

int Trial::MostCalls() const {
  constexpr int kMost = 16;
  if (collective_ != Collective::kAllReduce) return kMost;
  for (int calls = 1; calls <= kMost; ++calls) {
    for (int base = 0; base < kPeriod; ++base) {
      // What some of the ranks sum to lies on the way.
      const double result = Expected(base, 0, calls);
      const double all_but_one =
          result - (calls == 1 ? Given(base, 0, 0) : result / ranks_);
      const bool is_power = (ranks_ & (ranks_ - 1)) == 0 && ranks_ <= 4;
      if (!Holds(dtype_, result) || !Holds(DType::kFloat32, all_but_one) ||
          (!is_power && result >= 1 << 24))
        return calls - 1;
    }
  }
  return kMost;
}

void Trial::Fill(int round, std::byte* input) const {
  const int64_t bytes = part_ * SizeOf(dtype_);
  for (int part = 0; part < input_parts_; ++part) {
    const std::vector<std::byte> tile =
        Tile(dtype_, part_, round,
             [&](int base) { return Given(base, rank_, part); });
    for (int64_t at = 0; at < bytes; at += std::ssize(tile))
      std::memcpy(input + part * bytes + at, tile.data(),
                  std::min(std::ssize(tile), bytes - at));
  }
}

absl::Status Trial::Check(int round, int calls, const std::byte* input,
                          const std::byte* output) const {
  if (rank_ != 0 && (collective_ == Collective::kReduce ||
                     collective_ == Collective::kGather))
    return absl::OkStatus();
  const int64_t bytes = part_ * SizeOf(dtype_);
  const std::byte* result = output_parts_ == 0 ? input : output;
  for (int part = 0; part < std::max(output_parts_, 1); ++part) {
    const std::vector<std::byte> tile =
        Tile(dtype_, part_, round,
             [&](int base) { return Expected(base, part, calls); });
    for (int64_t at = 0; at < bytes; at += std::ssize(tile)) {
      if (std::memcmp(result + part * bytes + at, tile.data(),
                      std::min(std::ssize(tile), bytes - at)) != 0)
        return absl::DataLossError(
            absl::StrCat("the result on rank ", rank_, " is wrong, in the ",
                         tile.size(), " bytes from byte ", part * bytes + at));
    }
  }
  return absl::OkStatus();
}

}  // namespace muster::bench
