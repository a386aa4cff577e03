#include "bench/method.h"

#include <algorithm>
#include <bit>
#include <iostream>
#include <numeric>
#include <vector>

#include "absl/strings/str_format.h"
#include "core/base/clock.h"
#include "core/base/status.h"

namespace muster::bench {
namespace {

constexpr int kPeriod = 13;

// What an element holds after `calls` calls, if rank r starts with `base` + r.
double Expected(int base, int ranks, int calls) {
  double value = ranks * (base + (ranks - 1) / 2.0);
  for (int call = 1; call < calls; ++call) value *= ranks;
  return value;
}

// As many as keep every partial sum exact, in any order of operands.
int CallsPerRound(int ranks) {
  if (ranks <= 4 && std::has_single_bit(static_cast<unsigned>(ranks)))
    return 16;
  int calls = 1;
  while (Expected(kPeriod, ranks, calls + 1) < (1 << 24)) ++calls;
  return calls;
}

absl::StatusOr<absl::Duration> RunRound(const Subject& subject, int calls,
                                        int round) {
  const auto base = [&](size_t i) {
    return static_cast<int>((i + round) % kPeriod);
  };
  for (size_t i = 0; i < subject.values.size(); ++i)
    subject.values[i] = static_cast<float>(base(i) + subject.rank);
  MUSTER_RETURN_IF_ERROR(subject.barrier());
  const absl::Time start = Now();
  for (int call = 0; call < calls; ++call)
    MUSTER_RETURN_IF_ERROR(subject.allreduce());
  const absl::Duration elapsed = Now() - start;
  // No rank's checking may take a core from another's last call.
  MUSTER_RETURN_IF_ERROR(subject.barrier());

  float expected[kPeriod];
  for (int i = 0; i < kPeriod; ++i)
    expected[i] = static_cast<float>(Expected(i, subject.ranks, calls));
  for (size_t i = 0; i < subject.values.size(); ++i) {
    if (subject.values[i] == expected[base(i)]) continue;
    return absl::DataLossError(
        absl::StrCat("element ", i, " on rank ", subject.rank, " is ",
                     subject.values[i], ", not ", expected[base(i)]));
  }
  return elapsed;
}

// The microseconds a call of each round, of at least so many and for so long.
absl::StatusOr<std::vector<double>> RunRounds(const Subject& subject, int calls,
                                              int rounds, absl::Duration span) {
  const absl::Time end = Now() + span;
  std::vector<double> times;
  do {
    MUSTER_ASSIGN_OR_RETURN(
        const absl::Duration elapsed,
        RunRound(subject, calls, static_cast<int>(times.size())));
    times.push_back(absl::ToDoubleMicroseconds(elapsed) / calls);
    // All go on if any rank wants to.
    subject.values[0] = std::ssize(times) < rounds || Now() < end ? 1 : 0;
    MUSTER_RETURN_IF_ERROR(subject.allreduce());
  } while (subject.values[0] != 0);
  return times;
}

}  // namespace

std::string Result::ToJson(absl::string_view more) const {
  return absl::StrFormat(
      R"({"bytes":%d,"median_us":%.2f,"fastest_us":%.2f,"mean_us":%.3f,"calls":%d,"ranks":%d,%s})",
      bytes, median_us, fastest_us, mean_us, calls, ranks, more);
}

absl::StatusOr<Result> Measure(const Subject& subject) {
  const auto bytes =
      static_cast<int64_t>(subject.values.size() * sizeof(float));
  const int calls = CallsPerRound(subject.ranks);
  MUSTER_RETURN_IF_ERROR(
      RunRounds(subject, calls, 1, absl::Milliseconds(200)).status());
  MUSTER_ASSIGN_OR_RETURN(
      std::vector<double> times,
      RunRounds(subject, calls, 5, absl::Milliseconds(600)));
  std::sort(times.begin(), times.end());
  return Result{subject.ranks,
                bytes,
                std::ssize(times) * calls,
                times[times.size() / 2],
                times[0],
                std::reduce(times.begin(), times.end()) /
                    static_cast<double>(times.size())};
}

bool Report(const Subject& subject, absl::string_view more) {
  const absl::StatusOr<Result> result = Measure(subject);
  if (!result.ok()) std::cerr << result.status() << "\n";
  if (result.ok() && subject.rank == 0)
    std::cout << result->ToJson(more) << "\n" << std::flush;
  return result.ok();
}

}  // namespace muster::bench
