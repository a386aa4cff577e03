#include "server/coordinator/state/rendezvous/join_claim.h"

#include "core/base/text.h"
#include "core/ops/operator.h"
#include "core/protocol/requests.h"
#include "core/work/fault.h"

namespace muster {

absl::Status CheckElasticity(const v1::Elasticity& sizes, int size) {
  if (size != 0)
    return Invalid("size is ", size,
                   ", but an elastic group has only min_size and max_size");
  MUSTER_RETURN_IF_ERROR(CheckSize("min_size", sizes.min_size()));
  MUSTER_RETURN_IF_ERROR(CheckSize("max_size", sizes.max_size()));
  if (sizes.min_size() > sizes.max_size())
    return Invalid("min_size is ", sizes.min_size(),
                   ", which is above max_size, ", sizes.max_size());
  const absl::Duration last_call = FromProto(sizes.last_call());
  if (last_call < absl::ZeroDuration() || last_call > kMaxTimeout)
    return Invalid("last_call is ", absl::FormatDuration(last_call),
                   "; it must be from zero to a year");
  return absl::OkStatus();
}

absl::Status CheckOptions(const v1::GroupOptions& options) {
  if (!options.backend().empty() && options.backend() != kBackend) {
    return Invalid("backend is ", Quoted(options.backend()),
                   ", but the only one is ", Quoted(kBackend));
  }
  return options.has_timeout() ? CheckTimeout(FromProto(options.timeout()))
                               : absl::OkStatus();
}

absl::Status CheckSize(const char* field, int size) {
  return size >= 1 && size <= kMaxGroupSize
             ? absl::OkStatus()
             : Invalid(field, " is ", size, "; it must be from 1 to ",
                       kMaxGroupSize);
}

absl::Status CheckClaim(const v1::JoinGroupRequest& request) {
  MUSTER_RETURN_IF_ERROR(CheckOptions(request.options()));
  MUSTER_RETURN_IF_ERROR(CheckId("member_id", request.member_id()));
  MUSTER_RETURN_IF_ERROR(CheckId("lineage.id", request.lineage().id()));
  if (request.size() != 0)
    MUSTER_RETURN_IF_ERROR(CheckSize("size", request.size()));
  if (!request.process().host().empty())
    MUSTER_RETURN_IF_ERROR(CheckName("process.host", request.process().host()));
  if (request.rank() < 0)
    return Invalid("rank is ", request.rank(), "; it must not be negative");
  if (request.lineage().generation() < 0)
    return Invalid("lineage.generation is negative");
  if (!request.has_elasticity()) return absl::OkStatus();
  return request.has_parent()
             ? Invalid("a subgroup cannot be elastic")
             : CheckElasticity(request.elasticity(), request.size());
}

void Refuse(const JoinClaim& claim, const absl::Status& error,
            const Leases& leases, Step& step) {
  if (!claim.worker.has_value()) return step.Reply(claim.caller, error);
  auto message = std::make_shared<v1::AttachResponse>();
  message->mutable_refused_join()->set_member_id(claim.request.member_id());
  *message->mutable_refused_join()->mutable_refusal() = ToRefusal(error);
  leases.Send(claim.worker->incarnation(), std::move(message), step);
}

std::string NameOf(const v1::Group& group) {
  return absl::StrCat("group ", Quoted(group.name()), " of job ",
                      Quoted(group.job()));
}

}  // namespace muster
