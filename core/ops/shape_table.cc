#include "core/ops/shape_table.h"

#include <algorithm>
#include <map>

#include "core/base/bytes.h"
#include "core/base/status.h"
#include "core/ops/signature.h"
#include "core/work/fault.h"

namespace muster {
namespace {

// More than the number of distinct shapes that fit into kMaxShapeTableBytes.
constexpr size_t kMaxDecodedTensors = size_t{2} << 20;

// How much window space a rank's tensors need, from a given element to their
// end.
struct WindowUsage {
  void Add(absl::Span<const Operand> tensors, int64_t first) {
    for (const Operand& tensor : tensors) {
      if (tensor.count <= first) continue;
      bytes += std::min(Padded((tensor.count - first) * SizeOf(tensor.dtype)),
                        2 * kSliceBytes);
      width += SizeOf(tensor.dtype);
    }
  }

  // A step that is a multiple of 8 needs no padding. A step of 1 does, but one
  // padded element of each tensor fits even for the largest call.
  int64_t Step() const {
    if (bytes <= kSliceBytes) return ShapeTable::kRest;
    const int64_t fit = kSliceBytes / width;
    return fit >= 64 ? fit / 64 * 64 : fit >= 8 ? fit / 8 * 8 : 1;
  }

  int64_t bytes = 0;
  // The total bytes of one element of each tensor.
  int64_t width = 0;
};

absl::StatusOr<std::vector<Operand>> DecodeList(absl::string_view bytes,
                                                size_t room) {
  std::vector<Operand> list;
  for (ByteReader reader(bytes); !reader.done();) {
    const auto repeats = reader.Get<uint32_t>();
    MUSTER_ASSIGN_OR_RETURN(const Operand tensor, ReadType(reader));
    if (repeats > room - list.size())
      return Invalid("the ranks have too many tensors of different shapes");
    list.insert(list.end(), repeats, tensor);
  }
  return list;
}

}  // namespace

absl::Status Malformed(const Layout& layout, int worker,
                       absl::string_view what) {
  return FaultError(
      "a collective",
      MakeFault(v1::Fault::KIND_BROKEN,
                layout.Top(layout.ranks_of_worker[worker]),
                absl::StrCat("a worker's envelope is malformed: ", what)));
}

ShapeTable::ShapeTable(const Layout& layout,
                       absl::Span<const Call* const> calls)
    : layout_(layout), call_(*calls[0]) {
  if (!call_.op->uneven()) return;
  lists_.resize(layout.size());
  for (size_t parameter = 0; parameter < call_.list_sizes.size(); ++parameter) {
    for (auto& lists : lists_) lists[parameter] = call_.tensors(parameter);
    if (!call_.op->tensors[parameter].uneven) continue;
    for (size_t local = 0; local < calls.size(); ++local)
      lists_[layout.local_ranks()[local]][parameter] =
          calls[local]->tensors(parameter);
  }
}

void ShapeTable::Encode(const Call& call, std::string& out) {
  std::string runs;
  for (size_t parameter = 0; parameter < call.list_sizes.size(); ++parameter) {
    if (!call.op->tensors[parameter].uneven) continue;
    runs.clear();
    ByteWriter writer(runs);
    const absl::Span<const Operand> tensors = call.tensors(parameter);
    for (const Operand* run = tensors.begin(); run != tensors.end();) {
      const Operand* end =
          std::find_if(run, tensors.end(), [&](const Operand& next) {
            return next.dtype != run->dtype || next.shape != run->shape;
          });
      writer.Put(static_cast<uint32_t>(end - run));
      WriteType(*std::exchange(run, end), writer);
    }
    ByteWriter(out).PutString(runs);
  }
}

absl::Status ShapeTable::Decode(int worker, absl::string_view bytes) {
  ByteReader reader(bytes);
  for (const int rank : layout_.ranks_of_worker[worker]) {
    for (size_t parameter = 0; parameter < call_.list_sizes.size();
         ++parameter) {
      const Operator::TensorParameter& declared = call_.op->tensors[parameter];
      if (!declared.uneven) continue;
      auto& [runs, list] = last_decoded_[parameter];
      if (const absl::string_view next = reader.GetString(); next != runs) {
        runs = next;
        MUSTER_ASSIGN_OR_RETURN(
            decoded_.emplace_back(),
            DecodeList(runs, std::min(kMaxTensorsPerCall,
                                      kMaxDecodedTensors - decoded_tensors_)));
        list = decoded_.back();
        decoded_tensors_ += list.size();
      }
      const absl::Span<const Operand> own = call_.tensors(parameter);
      if (SignatureHasDTypes(*call_.op, parameter) &&
          !std::equal(list.begin(), list.end(), own.begin(), own.end(),
                      [](const Operand& a, const Operand& b) {
                        return a.dtype == b.dtype;
                      }))
        return Invalid("its shapes contradict its signature");
      lists_[rank][parameter] = list;
    }
  }
  return reader.done() ? absl::OkStatus()
                       : Invalid("its shapes have the wrong length");
}

bool ShapeTable::RepeatsPrevious(int rank, size_t parameter) const {
  return rank > 0 &&
         tensors(rank, parameter).data() ==
             tensors(rank - 1, parameter).data() &&
         tensors(rank, parameter).size() == tensors(rank - 1, parameter).size();
}

int64_t ShapeTable::StepAt(int64_t first) const {
  int64_t step = kRest;
  bool makes_outputs = false;
  std::array<WindowUsage, 2> lists;
  WindowUsage all_inputs;
  for (int rank = 0; rank < (lists_.empty() ? 1 : layout_.size()); ++rank) {
    for (size_t parameter = 0; parameter < call_.list_sizes.size();
         ++parameter) {
      if (!RepeatsPrevious(rank, parameter))
        (lists[parameter] = {}).Add(tensors(rank, parameter), first);
    }
    step = std::min(step, WindowUsage{lists[0].bytes + lists[1].bytes,
                                      lists[0].width + lists[1].width}
                              .Step());
    all_inputs = {all_inputs.bytes + lists[0].bytes,
                  all_inputs.width + lists[0].width};
    makes_outputs |= call_.op->routed() && tensors(rank, kOutputs).empty() &&
                     call_.op->routes.outputs(call_, layout_.size(), rank) > 0;
  }
  // Outputs that the worker has yet to allocate are not in the table, but each
  // has the dtype and shape of some rank's input.
  return makes_outputs ? std::min(step, WindowUsage{2 * all_inputs.bytes,
                                                    2 * all_inputs.width}
                                            .Step())
                       : step;
}

absl::Status ShapeTable::CheckRoutes() const {
  const Operator::Routes& routes = call_.op->routes;
  v1::Fault evidence;
  // For each rank, the number of mismatched pairs that it is part of.
  std::map<int, int64_t> misfits;
  for (int rank = 0; rank < layout_.size(); ++rank) {
    // If every input goes to all ranks, a list of outputs that equals the
    // previous rank's list needs no second check.
    if (routes.target == nullptr && misfits.empty() &&
        RepeatsPrevious(rank, kOutputs) && call_.op->tensors[kInputs].uneven)
      continue;
    const absl::Span<const Operand> outputs = tensors(rank, kOutputs);
    const int expected = routes.outputs(call_, layout_.size(), rank);
    if (!outputs.empty() && std::ssize(outputs) != expected)
      return Malformed(layout_, layout_.worker_of_rank[rank],
                       "it has a wrong number of shapes");
    for (int index = 0; index < expected; ++index) {
      const Endpoint source =
          routes.source(call_, layout_.size(), {rank, index});
      const absl::Span<const Operand> inputs = tensors(source.rank, kInputs);
      if (source.index >= std::ssize(inputs))
        return Malformed(layout_, layout_.worker_of_rank[source.rank],
                         "it has too few shapes");
      if (outputs.empty() || outputs[index].Fits(inputs[source.index]))
        continue;
      ++misfits[rank];
      ++misfits[source.rank];
      AddEvidence(evidence, {layout_.Top(source.rank)},
                  absl::StrCat("sends ", inputs[source.index].ToString(),
                               " to rank ", layout_.Top(rank),
                               ", which expects ", outputs[index].ToString()));
    }
  }
  if (misfits.empty()) return absl::OkStatus();

  int64_t most = 0;
  for (const auto& [rank, count] : misfits) most = std::max(most, count);
  std::vector<int> at_fault;
  for (const auto& [rank, count] : misfits) {
    if (count == most) at_fault.push_back(layout_.Top(rank));
  }
  v1::Fault fault =
      MakeFault(v1::Fault::KIND_MISMATCH, std::move(at_fault),
                "the ranks disagree on what they send each other");
  *fault.mutable_evidence() = evidence.evidence();
  return FaultError(call_.op->name, fault);
}

}  // namespace muster
