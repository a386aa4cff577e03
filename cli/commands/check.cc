#include <xxhash.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "cli/commands/dispatch_client.h"
#include "cli/commands/link_check.h"
#include "cli/format/output.h"
#include "core/base/clock.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/work/fault.h"
#include "google/protobuf/struct.pb.h"

namespace muster {
namespace {

// The correctness test reduces two tensors: a short one whose elements all
// differ, and one that is long enough to go through Gloo and be sliced.
constexpr int64_t kShortCount = 64;
constexpr int64_t kLongCount = int64_t{3} << 17;
constexpr int kLatencyRepeats = 51;
constexpr int kBandwidthRepeats = 5;

struct CheckFlags {
  int64_t bytes = int64_t{8} << 20;
  int slow_factor = 3;
  int expect = 0;
  DispatchFlags dispatch = {.job = "check",
                            .client = {.timeout = absl::Seconds(10)}};
};

struct CheckResults {
  bool ok() const {
    return failure.empty() && unreachable.empty() && wrong.empty() &&
           slow.empty() &&
           std::all_of(pairs.begin(), pairs.end(), [](const PairResult& pair) {
             return pair.error.empty();
           });
  }

  // The workers that took part in the correctness test, and the error of its
  // collective, if any.
  std::vector<std::string> workers;
  std::string failure;
  std::vector<PairResult> pairs;
  // These map the name of each faulty worker to the reason.
  std::map<std::string, std::string> unreachable;
  std::map<std::string, std::string> wrong;
  std::map<std::string, std::string> slow;
};

void AddFilled(v1::BoxedCall& call, v1::Dtype dtype, int64_t count,
               double value) {
  v1::Tensor& tensor = *call.add_inputs();
  tensor.set_dtype(dtype);
  tensor.add_shape(count);
  tensor.set_fill(value);
}

// Returns each rank's call for the correctness test. The inputs of rank r are r
// + 1 times those of rank 0.
std::vector<v1::BoxedCall> VerifiedCalls(size_t size) {
  std::vector<v1::BoxedCall> calls(size);
  for (int64_t rank = 0; rank < std::ssize(calls); ++rank) {
    calls[rank].set_operator_("allreduce_coalesced");
    v1::Tensor& pattern = *calls[rank].add_inputs();
    pattern.set_dtype(v1::DTYPE_INT64);
    for (int64_t i = 0; i < kShortCount; ++i)
      pattern.add_int64_values((rank + 1) * i);
    AddFilled(calls[rank], v1::DTYPE_INT64, kLongCount,
              static_cast<double>(rank + 1));
  }
  return calls;
}

std::vector<uint64_t> ExpectedDigests(int64_t size) {
  std::vector<int64_t> values(kLongCount, size * (size + 1) / 2);
  const uint64_t of_long =
      XXH3_64bits(values.data(), values.size() * sizeof(int64_t));
  for (int64_t i = 0; i < kShortCount; ++i) values[i] *= i;
  return {XXH3_64bits(values.data(), kShortCount * sizeof(int64_t)), of_long};
}

// Runs the correctness test. If some workers do not answer, it marks them as
// unreachable and repeats the test without them.
absl::Status Verify(const DispatchClient& client, CheckResults& findings) {
  while (true) {
    std::erase_if(findings.workers, [&](const std::string& name) {
      return findings.unreachable.contains(name);
    });
    if (findings.workers.empty()) return absl::OkStatus();
    MUSTER_ASSIGN_OR_RETURN(
        const v1::CallResponse response,
        client.Call(findings.workers, VerifiedCalls(findings.workers.size()),
                    1));
    const size_t known = findings.unreachable.size();
    const std::vector<uint64_t> expected =
        ExpectedDigests(response.results_size());
    for (const v1::CallResult& result : response.results()) {
      if (result.silent())
        findings.unreachable[result.worker()] =
            "it does not answer the coordinator";
      if (result.work().state() == v1::Work::STATE_SUCCEEDED &&
          !std::equal(expected.begin(), expected.end(),
                      result.digests().begin(), result.digests().end()))
        findings.wrong[result.worker()] = "it computed incorrect sums";
    }
    if (findings.unreachable.size() > known) continue;
    if (response.has_fault())
      findings.failure = DescribeFault(response.fault());
    return absl::OkStatus();
  }
}

absl::StatusOr<absl::Duration> Time(const DispatchClient& client,
                                    const PairResult& pair, int64_t bytes,
                                    int repeat) {
  v1::BoxedCall call;
  call.set_operator_("allreduce");
  call.set_reduce_op(v1::REDUCE_OP_MAX);
  AddFilled(call, v1::DTYPE_UINT8, bytes, 1);
  MUSTER_ASSIGN_OR_RETURN(
      const v1::CallResponse response,
      client.Call({pair.first, pair.second}, {call}, repeat));
  const bool timed_out = std::any_of(
      response.results().begin(), response.results().end(),
      [](const v1::CallResult& result) {
        return result.work().error().code() ==
               static_cast<int>(absl::StatusCode::kDeadlineExceeded);
      });
  if (response.has_fault())
    return absl::Status(timed_out ? absl::StatusCode::kDeadlineExceeded
                                  : absl::StatusCode::kAborted,
                        response.fault().cause());

  return (MedianDuration(response.results(0)) +
          MedianDuration(response.results(1))) /
         2;
}

void MeasurePair(const DispatchClient& client, const CheckFlags& flags,
                 PairResult& pair) {
  const absl::StatusOr<absl::Duration> latency =
      Time(client, pair, 8, kLatencyRepeats);
  const absl::StatusOr<absl::Duration> transfer_time =
      latency.ok() ? Time(client, pair, flags.bytes, kBandwidthRepeats)
                   : latency;
  pair.reachable = latency.ok();
  pair.error = std::string(transfer_time.status().message());
  if (pair.reachable && absl::IsDeadlineExceeded(transfer_time.status()))
    pair.error =
        absl::StrCat(kBandwidthRepeats, " allreduces of ",
                     FormatBytes(flags.bytes), " did not finish within ",
                     absl::FormatDuration(flags.dispatch.client.timeout),
                     "; see --timeout and --bytes");
  pair.latency = latency.value_or(absl::ZeroDuration());
  pair.transfer_time = transfer_time.value_or(absl::ZeroDuration());
}

// Workers take a moment to find a coordinator that has just started.
absl::Status AwaitWorkers(const DispatchClient& client, int count) {
  const absl::Time deadline = Now() + absl::Seconds(2);
  while (true) {
    MUSTER_ASSIGN_OR_RETURN(const std::vector<std::string> all,
                            client.AllWorkers());
    if (std::ssize(all) >= count || Now() >= deadline) return absl::OkStatus();
    absl::SleepFor(absl::Milliseconds(50));
  }
}

absl::StatusOr<CheckResults> Check(const CheckFlags& flags) {
  if (flags.bytes < 1) return Invalid("--bytes must be positive");
  MUSTER_ASSIGN_OR_RETURN(const DispatchClient client,
                          DispatchClient::Connect(flags.dispatch));
  CheckResults findings;
  MUSTER_RETURN_IF_ERROR(AwaitWorkers(client, std::max(flags.expect, 1)));
  MUSTER_ASSIGN_OR_RETURN(findings.workers, client.ChosenWorkers());
  MUSTER_ASSIGN_OR_RETURN(const std::vector<std::string> all,
                          client.AllWorkers());
  if (std::ssize(findings.workers) < flags.expect)
    return absl::NotFoundError(
        absl::StrCat(flags.expect, " workers are expected, but there are ",
                     findings.workers.size(), ": ",
                     Printable(absl::StrJoin(findings.workers, ", "))));
  for (const std::string& name : findings.workers) {
    if (!std::binary_search(all.begin(), all.end(), name))
      findings.unreachable[name] = "the coordinator knows no such worker";
  }
  MUSTER_RETURN_IF_ERROR(Verify(client, findings));

  findings.pairs = ChoosePairs(findings.workers);
  for (PairResult& pair : findings.pairs) MeasurePair(client, flags, pair);
  // A worker is reported as slow only if it is slow in two runs in a row.
  const std::map<std::string, std::string> suspects =
      FindSlow(findings.pairs, flags.slow_factor);
  for (PairResult& pair : findings.pairs) {
    if (suspects.contains(pair.first) || suspects.contains(pair.second))
      MeasurePair(client, flags, pair);
  }
  findings.slow = FindSlow(findings.pairs, flags.slow_factor);
  std::erase_if(findings.slow, [&](const auto& entry) {
    return !suspects.contains(entry.first);
  });
  for (const auto& [name, error] : FindUnreachable(findings.pairs))
    findings.unreachable[name] = "every collective with it failed: " + error;
  return findings;
}

double BytesPerSecond(const PairResult& pair, int64_t bytes) {
  return static_cast<double>(bytes) / absl::ToDoubleSeconds(pair.transfer_time);
}

void PrintText(const CheckResults& findings, int64_t bytes) {
  if (!findings.workers.empty()) {
    PrintLine(
        absl::StrCat("An allreduce across ", findings.workers.size(),
                     findings.workers.size() == 1 ? " worker " : " workers ",
                     !findings.failure.empty() ? "failed: " + findings.failure
                     : findings.wrong.empty()  ? "gave the right sums."
                                               : "gave wrong sums."));
  }
  Table table({"WORKER", "WORKER", "LATENCY", "BANDWIDTH"});
  for (const PairResult& pair : findings.pairs) {
    table.Add({pair.first, pair.second,
               pair.error.empty() ? FormatElapsed(pair.latency) : "-",
               pair.error.empty() ? FormatBytes(static_cast<int64_t>(
                                        BytesPerSecond(pair, bytes))) +
                                        "/s"
                                  : "failed: " + pair.error});
  }
  if (!findings.pairs.empty()) table.Print();
  for (const auto& [what, workers] :
       {std::pair("is unreachable", &findings.unreachable),
        std::pair("is wrong", &findings.wrong),
        std::pair("is slow", &findings.slow)}) {
    for (const auto& [name, reason] : *workers)
      PrintLine(absl::StrCat("Worker ", Quoted(name), " ", what, ": ", reason));
  }
  PrintLine(findings.ok() ? "The check passed." : "The check failed.");
}

void PrintJson(const CheckResults& findings, int64_t bytes) {
  google::protobuf::Struct report;
  auto& fields = *report.mutable_fields();
  fields["ok"].set_bool_value(findings.ok());
  fields["error"].set_string_value(findings.failure);
  auto& names = *fields["workers"].mutable_list_value();
  for (const std::string& name : findings.workers)
    names.add_values()->set_string_value(name);
  for (const auto& [what, workers] :
       {std::pair("unreachable", &findings.unreachable),
        std::pair("wrong", &findings.wrong),
        std::pair("slow", &findings.slow)}) {
    auto& reasons = *fields[what].mutable_struct_value()->mutable_fields();
    for (const auto& [name, reason] : *workers)
      reasons[name].set_string_value(reason);
  }
  auto& pairs = *fields["pairs"].mutable_list_value();
  for (const PairResult& pair : findings.pairs) {
    auto& entry = *pairs.add_values()->mutable_struct_value()->mutable_fields();
    entry["first"].set_string_value(pair.first);
    entry["second"].set_string_value(pair.second);
    entry["error"].set_string_value(pair.error);
    if (!pair.error.empty()) continue;
    entry["latency_us"].set_number_value(
        absl::ToDoubleMicroseconds(pair.latency));
    entry["bytes_per_second"].set_number_value(BytesPerSecond(pair, bytes));
  }
  PrintLine(ToJson(report));
}

}  // namespace

void AddCheckCommand(Command muster) {
  const auto flags = std::make_shared<CheckFlags>();
  Command command = muster.Subcommand("check",
                                      "Verify a collective across the workers, "
                                      "and name a slow or unreachable one");
  command.AddSize("--bytes", flags->bytes,
                  "The size of the allreduce that measures bandwidth");
  command
      .Add("--slow-factor", flags->slow_factor,
           "Report a worker as slow if its fastest pair takes this many times "
           "the median of the other pairs")
      .Between(2, 1000000);
  command
      .Add("--expect", flags->expect, "Fail if there are fewer than N workers")
      .Between(1, 1000000);
  flags->dispatch.AddTo(command);
  command.Footer(
      "--timeout applies to each step of the check separately. The exit code "
      "is 0 only if the check passes.");
  command.Run([flags]() -> absl::StatusOr<int> {
    MUSTER_ASSIGN_OR_RETURN(const CheckResults findings, Check(*flags));
    (flags->dispatch.client.json ? PrintJson : PrintText)(findings,
                                                          flags->bytes);
    return findings.ok() ? 0 : 1;
  });
}

}  // namespace muster
