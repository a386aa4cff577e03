#include "core/diagnosis/wording.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/base/proto_time.h"
#include "core/base/text.h"
#include "core/diagnosis/stacks.h"
#include "core/work/fault.h"

namespace muster {

std::string DescribeVerdict(const v1::WhyResponse& verdict) {
  v1::Fault text;
  text.set_cause(absl::StrCat(v1::WhyResponse::Verdict_Name(verdict.verdict()),
                              ": ", verdict.summary()));
  *text.mutable_at_fault() = verdict.at_fault();
  *text.mutable_evidence() = verdict.evidence();
  for (const v1::RankStacks& stacks : verdict.stacks()) {
    for (std::string& line : DescribeStacks(stacks, /*in_full=*/false))
      text.add_evidence(std::move(line));
  }
  return DescribeFault(text);
}

std::string DescribeStraggler(const v1::Straggler& straggler) {
  return absl::StrFormat(
      "%s of group %s %s the others %s per work, %.0f%% of their time",
      FormatRanks(straggler.ranks()), Quoted(straggler.group()),
      straggler.ranks_size() == 1 ? "costs" : "cost",
      FormatElapsed(FromProto(straggler.cost_per_work())),
      100 * straggler.cost());
}

}  // namespace muster
