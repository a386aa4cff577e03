// sparse_allreduce, for tensors in coordinate (COO) form. Each rank provides
//
//   indices  int64[sparse dimensions, entries], or int64[entries]
//   values   [entries, dense dimensions...]
//   shape    int64[dimensions], of the whole tensor
//
// and gets the indices and the values of the sum, sorted and with each index
// once.

#include <algorithm>
#include <map>
#include <vector>

#include "core/base/status.h"
#include "core/dispatch/dispatcher.h"
#include "core/kernels/local/local.h"
#include "core/ops/rules.h"
#include "core/work/fault.h"

namespace muster {
namespace {

// The positions of the inputs.
enum { kIndices, kValues, kShape };

int64_t SparseDimensions(const Operand& indices) {
  return indices.shape.size() == 2 ? indices.shape[0] : 1;
}

absl::Status CheckInputs(absl::Span<const Operand> inputs) {
  const Operand& indices = inputs[kIndices];
  const Operand& values = inputs[kValues];
  if (indices.dtype != DType::kInt64 || indices.shape.empty() ||
      indices.shape.size() > 2 || SparseDimensions(indices) == 0)
    return Invalid("the indices are ", indices.ToString(),
                   ", but must be int64[sparse dimensions, entries]");
  if (values.shape.empty() || values.shape[0] != indices.shape.back())
    return Invalid("the values are ", values.ToString(),
                   ", but the indices have ", indices.shape.back(), " entries");
  const int64_t dimensions =
      SparseDimensions(indices) + std::ssize(values.shape) - 1;
  if (inputs[kShape].dtype != DType::kInt64 ||
      inputs[kShape].count != dimensions || dimensions > kMaxDimensions)
    return Invalid("the shape is ", inputs[kShape].ToString(),
                   ", but the indices and values require int64[", dimensions,
                   "]");
  return absl::OkStatus();
}

absl::Status Check(const Call& call, int /*rank*/, int /*size*/) {
  MUSTER_RETURN_IF_ERROR(CheckListSize(call, kInputs, 3));
  MUSTER_RETURN_IF_ERROR(CheckListSize(call, kOutputs, 0));
  MUSTER_RETURN_IF_ERROR(CheckInputs(call.operands));
  const auto op = static_cast<ReduceOp>(call.scalars[0]);
  if (op != ReduceOp::kSum && op != ReduceOp::kAvg)
    return Invalid("reduce op ", NameOf(op),
                   " has no meaning for a sparse tensor");
  return CheckReducible(call.operands[kValues].dtype, op);
}

// The properties that ranks must agree on but that the signature does not
// cover. They are copied, because a rank could change its tensors while the
// kernel runs.
struct Form {
  explicit Form(const OperandList& inputs)
      : shape(inputs[kShape].values<int64_t>().begin(),
              inputs[kShape].values<int64_t>().end()),
        sparse_dimensions(SparseDimensions(inputs[kIndices])),
        row(inputs[kValues].shape.begin() + 1, inputs[kValues].shape.end()) {}

  bool operator<(const Form& other) const {
    return sparse_dimensions != other.sparse_dimensions
               ? sparse_dimensions < other.sparse_dimensions
               : absl::MakeSpan(shape) < absl::MakeSpan(other.shape);
  }

  std::vector<int64_t> shape;
  int64_t sparse_dimensions;
  std::vector<int64_t> row;
};

absl::Status Blame(const KernelContext& context, int rank,
                   absl::string_view cause) {
  return FaultError(
      "sparse_allreduce",
      MakeFault(v1::Fault::KIND_MISMATCH, {context.layout.Top(rank)}, cause));
}

absl::StatusOr<Form> AgreeOnForm(const KernelContext& context,
                                 const RankOperands& ranks) {
  std::map<Form, std::vector<int>> sides;
  for (int rank = 0; rank < context.layout.size(); ++rank) {
    MUSTER_RETURN_IF_ERROR(CheckInputs(ranks[rank]));
    const Form form(ranks[rank]);
    if (!std::equal(form.row.begin(), form.row.end(),
                    form.shape.begin() + form.sparse_dimensions))
      return Blame(
          context, rank,
          absl::StrCat("values of ", ranks[rank][kValues].ToString(),
                       " do not fit a sparse ",
                       DescribeTensor(ranks[rank][kValues].dtype, form.shape)));
    sides[form].push_back(context.layout.Top(rank));
  }
  if (sides.size() == 1) return sides.begin()->first;

  std::vector<std::vector<int>> all;
  all.reserve(sides.size());
  for (const auto& [form, side] : sides) all.push_back(side);
  v1::Fault fault =
      MakeFault(v1::Fault::KIND_MISMATCH, Minority(all), "the ranks disagree");
  for (const auto& [form, side] : sides)
    AddEvidence(
        fault, side,
        absl::StrCat(DescribeTensor(ranks[0][kValues].dtype, form.shape),
                     " with ", form.sparse_dimensions, " sparse dimensions"));
  return FaultError("sparse_allreduce", fault);
}

struct Entry {
  // The index, flattened in row-major order.
  int64_t position;
  int64_t order;
  const std::byte* row;
};

// Returns the entries of all ranks, sorted by position, then by rank, and then
// by their order in the rank's input.
absl::StatusOr<absl::Span<Entry>> SortEntries(const KernelContext& context,
                                              const RankOperands& ranks,
                                              const Form& form) {
  int64_t total = 0;
  for (const OperandList& inputs : ranks) total += inputs[kValues].shape[0];
  MUSTER_ASSIGN_OR_RETURN(const Operand memory, context.workspace.Allocate(
                                                    DType::kInt64, {total, 3}));
  const absl::Span<Entry> entries(reinterpret_cast<Entry*>(memory.data), total);

  Entry* next = entries.data();
  for (int rank = 0; rank < context.layout.size(); ++rank) {
    const Operand& values = ranks[rank][kValues];
    const int64_t count = values.shape[0];
    for (int64_t i = 0; i < count; ++i) {
      int64_t position = 0;
      for (int64_t d = 0; d < form.sparse_dimensions; ++d) {
        const int64_t index =
            ranks[rank][kIndices].values<int64_t>()[d * count + i];
        if (index < 0 || index >= form.shape[d])
          return Blame(context, rank,
                       absl::StrCat("index ", index, " of entry ", i,
                                    " is outside dimension ", d,
                                    ", which has size ", form.shape[d]));
        if (__builtin_mul_overflow(position, form.shape[d], &position) ||
            __builtin_add_overflow(position, index, &position))
          return Blame(context, rank,
                       "the sparse dimensions have more than 2^63 positions");
      }
      *next = {position, next - entries.data(),
               values.data + i * (values.bytes() / count)};
      ++next;
    }
  }
  std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
    return std::pair(a.position, a.order) < std::pair(b.position, b.order);
  });
  return entries;
}

absl::Status Merge(const Operator& op, KeySet /*keys*/, Stack& stack) {
  const KernelContext& context = ContextOf(stack);
  const RankOperands& ranks = TensorsOf(stack, kInputs);
  MUSTER_ASSIGN_OR_RETURN(const Form form, AgreeOnForm(context, ranks));
  MUSTER_ASSIGN_OR_RETURN(const absl::Span<Entry> entries,
                          SortEntries(context, ranks, form));
  int64_t distinct = 0;
  for (size_t i = 0; i < entries.size(); ++i)
    distinct +=
        i == 0 || entries[i].position != entries[i - 1].position ? 1 : 0;

  const DType dtype = ranks[0][kValues].dtype;
  Shape shape = ranks[0][kValues].shape;
  shape[0] = distinct;
  MUSTER_ASSIGN_OR_RETURN(
      const Operand indices,
      context.workspace.Allocate(DType::kInt64,
                                 {form.sparse_dimensions, distinct}));
  MUSTER_ASSIGN_OR_RETURN(const Operand values,
                          context.workspace.Allocate(dtype, std::move(shape)));
  std::vector<const std::byte*> rows;
  for (int64_t i = 0, next = 0; i < distinct && !context.cancelled; ++i) {
    int64_t position = entries[next].position;
    for (rows.clear();
         next < std::ssize(entries) && entries[next].position == position;
         ++next)
      rows.push_back(entries[next].row);
    Fold{ScalarOf<ReduceOp>(op, stack, 0),
         dtype,
         dtype,
         rows,
         {values.data + i * (values.bytes() / distinct)},
         context.layout.size()}
        .Run(0, values.count / distinct);
    for (int64_t d = form.sparse_dimensions; d-- > 0; position /= form.shape[d])
      indices.values<int64_t>()[d * distinct + i] = position % form.shape[d];
  }
  if (context.cancelled) return absl::AbortedError("the work was aborted");
  return ReturnToAll(op, stack, {indices, values});
}

const Operator& sparse_allreduce = Dispatcher::Global().Define({
    .name = "sparse_allreduce",
    .summary = "Sums or averages sparse tensors, each given as indices, values "
               "and shape, into new indices and values.",
    .form = Operator::kWhole,
    .tensors = {{"inputs", Access::kRead, /*uneven=*/true},
                {"outputs", Access::kWrite}},
    .scalars = {ReduceOpParameter()},
    .same_for_all = true,
    .check = Check,
});
const auto kernel = Dispatcher::Global().Register(
    sparse_allreduce.name, DispatchKey::kLocal, Merge, __FILE__);

}  // namespace
}  // namespace muster
