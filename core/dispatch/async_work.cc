#include "core/dispatch/async_work.h"

#include <algorithm>
#include <utility>

#include "core/base/bytes.h"
#include "core/base/clock.h"
#include "core/dispatch/dispatcher.h"
#include "core/dispatch/packed_inputs.h"

namespace muster {
namespace {

// The most that the inputs of all ranks may add up to and ride in the envelope.
// Like kSliceBytes, it is part of the protocol between workers.
constexpr int64_t kMaxRidingBytes = int64_t{128} << 10;
// The most that the event loop computes on in one go.
constexpr int64_t kMaxQuickBytes = int64_t{4} << 20;

// Every worker must choose the same, so only the signature and the layout
// count.
KeySet ChooseKeys(const Call& call, const Layout& layout) {
  const bool sliced = call.bytes() > kSliceBytes;
  const KeySet keys =
      sliced ? KeySet::Local().With(DispatchKey::kSliced) : KeySet::Local();
  if (layout.workers() == 1) return keys;
  int64_t input_bytes = 0;
  for (size_t parameter = 0; parameter < call.list_sizes.size(); ++parameter) {
    if (!Reads(call.op->tensors[parameter].access)) continue;
    for (const Operand& tensor : call.tensors(parameter))
      input_bytes += RoundUp(tensor.bytes(), 8);
  }
  const bool rides = !sliced && input_bytes * layout.size() <= kMaxRidingBytes;
  return keys.With(rides ? DispatchKey::kEnvelope : DispatchKey::kGloo);
}

}  // namespace

Submission::Submission(Call bound_call, CallContext context, uint64_t id)
    : call(std::move(bound_call)),
      signature(call),
      context(std::move(context)),
      id(id),
      time(Now()) {}

AsyncWork::AsyncWork(const WorkSetting& setting, int64_t sequence_number,
                     absl::Span<const std::unique_ptr<Submission>> parts)
    : WorkState({parts[0]->call.op->name, sequence_number,
                 parts[0]->call.source_rank(), parts[0]->context}),
      setting_(setting),
      parts_(parts),
      keys_(ChooseKeys(parts[0]->call, setting.layout)) {}

bool AsyncWork::agreed_locally() const {
  return std::all_of(parts_.begin(), parts_.end(), [&](const auto& part) {
    return part->signature.digest() == digest();
  });
}

bool AsyncWork::is_quick() const {
  return !keys_.Has(DispatchKey::kSliced) && !keys_.Has(DispatchKey::kGloo) &&
         parts_[0]->call.bytes() * std::ssize(parts_) <= kMaxQuickBytes;
}

void AsyncWork::AppendPayload(std::string& payload) {
  if (!keys_.Has(DispatchKey::kEnvelope)) return;
  Team team = MakeTeam({});
  Stack stack = Box(team);
  const size_t start = payload.size();
  payload.resize(start + PackedBytes(stack, setting_.layout.self));
  PackInputs(stack, reinterpret_cast<std::byte*>(payload.data() + start));
}

void AsyncWork::Execute(absl::Span<const absl::string_view> envelope) {
  const ScopedCallContext scope(&identity().context);
  const absl::Time start = Now();
  const absl::Status status = Run(envelope);
  Finish(status.ok() ? absl::StatusOr<TensorList>(TensorList()) : status,
         Now() - start);
}

absl::Status AsyncWork::Run(absl::Span<const absl::string_view> envelope) {
  if (cancelled_) return absl::AbortedError("the work was aborted");
  Team team = MakeTeam(envelope);
  Stack stack = Box(team);
  return Dispatcher::Global().CallBoxed(*team.call.op, keys_, stack);
}

Team AsyncWork::MakeTeam(absl::Span<const absl::string_view> envelope) const {
  return {setting_.layout, parts_[0]->call, setting_.pool, !is_quick(),
          cancelled_,      setting_.gloo,   envelope};
}

Stack AsyncWork::Box(Team& team) const {
  const Operator& op = *team.call.op;
  Stack stack;
  stack.emplace_back(&team);
  for (size_t parameter = 0; parameter < op.tensors.size(); ++parameter) {
    auto& lists = std::get<RankOperands>(
        stack.emplace_back(std::in_place_type<RankOperands>));
    for (const auto& part : parts_) {
      const absl::Span<const Operand> tensors = part->call.tensors(parameter);
      lists.emplace_back(tensors.begin(), tensors.end());
    }
  }
  for (size_t i = 0; i < op.scalars.size(); ++i) {
    if (op.scalars[i].type == Operator::ScalarParameter::kReduceOp) {
      stack.emplace_back(static_cast<ReduceOp>(team.call.scalars[i]));
    } else {
      stack.emplace_back(team.call.scalars[i]);
    }
  }
  return stack;
}

}  // namespace muster
