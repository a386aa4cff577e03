#include "core/diagnosis/wording.h"

#include "absl/strings/str_cat.h"
#include "core/work/fault.h"

namespace muster {

std::string DescribeVerdict(const v1::WhyResponse& verdict) {
  v1::Fault text;
  text.set_cause(absl::StrCat(v1::WhyResponse::Verdict_Name(verdict.verdict()),
                              ": ", verdict.summary()));
  *text.mutable_at_fault() = verdict.at_fault();
  *text.mutable_evidence() = verdict.evidence();
  return DescribeFault(text);
}

}  // namespace muster
