#include "bench/method.h"

#include <algorithm>
#include <iostream>
#include <numeric>

#include "absl/strings/str_format.h"
#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/base/status.h"

namespace muster::bench {
namespace {

// Larger calls need no company to be timed well.
constexpr int64_t kRoundBytes = int64_t{80} << 20;

absl::StatusOr<absl::Duration> RunRound(const Subject& subject, int calls,
                                        int round) {
  subject.trial.Fill(round, subject.input);
  MUSTER_RETURN_IF_ERROR(subject.barrier());
  const absl::Time start = Now();
  for (int call = 0; call < calls; ++call)
    MUSTER_RETURN_IF_ERROR(subject.call());
  const absl::Duration elapsed = Now() - start;
  // No rank's checking may take a core from another's last call.
  MUSTER_RETURN_IF_ERROR(subject.barrier());
  MUSTER_RETURN_IF_ERROR(
      subject.trial.Check(round, calls, subject.input, subject.output));
  return elapsed;
}

// The microseconds a call of each round, of at least so many and for so long.
absl::StatusOr<std::vector<double>> RunRounds(const Subject& subject, int calls,
                                              int rounds, absl::Duration span,
                                              int& round) {
  const absl::Time end = Now() + span;
  std::vector<double> times;
  for (bool more = true; more;) {
    MUSTER_ASSIGN_OR_RETURN(const absl::Duration elapsed,
                            RunRound(subject, calls, round++));
    // All go on if any rank wants to.
    float shared[] = {
        static_cast<float>(absl::ToDoubleMicroseconds(elapsed) / calls),
        std::ssize(times) + 1 < rounds || Now() < end ? 1.0F : 0.0F};
    MUSTER_RETURN_IF_ERROR(subject.max(absl::MakeSpan(shared)));
    times.push_back(shared[0]);
    more = shared[1] != 0;
  }
  return times;
}

}  // namespace

std::string Result::ToJson(absl::string_view more) const {
  return absl::StrFormat(
      R"({"bytes":%d,"median_us":%.2f,"fastest_us":%.2f,"mean_us":%.3f,"calls":%d,"ranks":%d,%s})",
      bytes, median_us, fastest_us, mean_us, calls, ranks, more);
}

absl::StatusOr<Result> Measure(const Subject& subject, absl::Duration span) {
  const Trial& trial = subject.trial;
  const int calls = std::min(
      trial.MostCalls(),
      static_cast<int>(std::max<int64_t>(1, kRoundBytes / trial.bytes())));
  int round = 0;
  MUSTER_RETURN_IF_ERROR(
      RunRounds(subject, calls, 1, span / 3, round).status());
  MUSTER_ASSIGN_OR_RETURN(std::vector<double> times,
                          RunRounds(subject, calls, 3, span, round));
  std::sort(times.begin(), times.end());
  return Result{trial.ranks(),
                trial.bytes(),
                std::ssize(times) * calls,
                times[times.size() / 2],
                times[0],
                std::reduce(times.begin(), times.end()) /
                    static_cast<double>(times.size())};
}

PeerRun::PeerRun(absl::Span<char* const> words, int rank, int ranks) {
  const auto name = std::find(kCollectiveNames.begin(), kCollectiveNames.end(),
                              absl::string_view(words.empty() ? "" : words[0]));
  if (words.size() < 3 || name == kCollectiveNames.end())
    Die(Invalid("the arguments must end in COLLECTIVE SECONDS BYTES..."));
  span = absl::Seconds(std::stod(words[1]));
  for (const char* bytes : words.subspan(2))
    trials.emplace_back(
        static_cast<Collective>(name - kCollectiveNames.begin()),
        DType::kFloat32, std::stoll(bytes), rank, ranks);
}

void PeerRun::Report(const Subject& subject,
                     absl::string_view algorithm) const {
  const absl::StatusOr<Result> result = Measure(subject, span);
  if (!result.ok()) Die(result.status());
  if (subject.trial.rank() == 0)
    std::cout << result->ToJson(
                     absl::StrFormat(R"("algorithm":"%s")", algorithm))
              << "\n"
              << std::flush;
}

}  // namespace muster::bench
