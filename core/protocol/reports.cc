#include "core/protocol/reports.h"

#include "core/base/proto_time.h"

namespace muster {

void AddTotals(const v1::WorkTotals& more, v1::WorkTotals& sum) {
  const auto add = [](const auto& time, auto* to) {
    *to = ToProto(FromProto(*to) + FromProto(time));
  };
  sum.set_succeeded(sum.succeeded() + more.succeeded());
  sum.set_failed(sum.failed() + more.failed());
  sum.set_bytes(sum.bytes() + more.bytes());
  add(more.duration(), sum.mutable_duration());
  add(more.waited(), sum.mutable_waited());
  add(more.ran(), sum.mutable_ran());
}

v1::Parent TopOf(const v1::Group& group) {
  if (group.generation().has_top()) return group.generation().top();
  v1::Parent top;
  top.set_group(group.name());
  top.set_generation_id(group.generation().id());
  return top;
}

}  // namespace muster
