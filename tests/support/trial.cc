#include "tests/support/trial.h"

#include <deque>
#include <map>
#include <random>

#include "tests/support/guarded_tensor.h"
#include "tests/support/matchers.h"
#include "tests/support/reference.h"

namespace muster {
namespace {

// Tensors repeat a pattern of this prime length.
constexpr int kPeriod = 31;
constexpr double kFactor = 0.75;

struct Values {
  int64_t count() const { return CountElements(dtype, shape).value(); }
  std::string Bytes() const {
    std::string bytes = pattern;
    while (std::ssize(bytes) < count() * SizeOf(dtype)) bytes += bytes;
    bytes.resize(count() * SizeOf(dtype));
    return bytes;
  }

  DType dtype;
  Shape shape;
  std::string pattern;
};

// Operands of one shape, and their reduction.
struct Column {
  std::vector<Values> operands;
  Values reduced;
};

// Runs one trial on one rank. All ranks draw the same random values from
// `common_`, so each rank knows the inputs of the others.
class Runner {
 public:
  Runner(const Group& group, const Trial& trial)
      : group_(group),
        trial_(trial),
        rank_(group.rank()),
        size_(group.size()),
        common_(trial.seed),
        own_(trial.seed + 1 + rank_),
        root_(Below(size_)),
        uneven_(Below(2) == 0),
        options_{
            .reduce_op = trial.reduce_op,
            .factor = trial.reduce_op == ReduceOp::kPremulSum ? kFactor : 1} {}

  Work AllReduce() {
    const int each = 1 + Below(4) / 3;
    const Column column = DrawColumn(size_ * each, trial_.dtype);
    TensorList tensors;
    for (int i = 0; i < each; ++i)
      tensors.push_back(
          InPlace(column.operands[rank_ * each + i], column.reduced));
    return group_.AllReduce(tensors, options_);
  }

  Work Reduce() {
    const int each = 1 + Below(4) / 3;
    const int root_tensor = Below(each);
    const Column column = DrawColumn(size_ * each, trial_.dtype);
    TensorList tensors;
    for (int i = 0; i < each; ++i) {
      const Values& own = column.operands[rank_ * each + i];
      tensors.push_back(rank_ == root_ && i == root_tensor
                            ? InPlace(own, column.reduced)
                            : Input(own));
    }
    return group_.Reduce(tensors, {.reduce_op = options_.reduce_op,
                                   .root_rank = root_,
                                   .root_tensor = root_tensor,
                                   .factor = options_.factor});
  }

  Work Broadcast() {
    const int each = 1 + Below(4) / 3;
    const int source = root_ * each + Below(each);
    const Column column = DrawColumn(size_ * each, trial_.dtype);
    TensorList tensors;
    for (int i = rank_ * each; i < (rank_ + 1) * each; ++i)
      tensors.push_back(
          i == source ? Input(column.operands[i])
                      : InPlace(column.operands[i], column.operands[source]));
    return group_.Broadcast(tensors,
                            {.root_rank = root_, .root_tensor = source % each});
  }

  Work AllReduceCoalesced() {
    TensorList tensors;
    for (int i = Below(4); i >= 0; --i) {
      const Column column = DrawColumn(size_, DTypeOfSet(i));
      tensors.push_back(InPlace(column.operands[rank_], column.reduced));
    }
    return group_.AllReduceCoalesced(tensors, options_);
  }

  Work BroadcastCoalesced() {
    TensorList tensors;
    for (int i = Below(4); i >= 0; --i) {
      const Column column = DrawColumn(size_, DTypeOfSet(i));
      tensors.push_back(rank_ == root_ ? Input(column.operands[rank_])
                                       : InPlace(column.operands[rank_],
                                                 column.operands[root_]));
    }
    return group_.BroadcastCoalesced(tensors, {.root_rank = root_});
  }

  Work ReduceScatter() {
    TensorList inputs;
    std::vector<Values> results;
    for (int set = Below(3) / 2; set >= 0; --set) {
      const DType dtype = DTypeOfSet(set);
      for (int rank = 0; rank < size_; ++rank) {
        const Column column = DrawColumn(size_, dtype);
        inputs.push_back(Input(column.operands[rank_]));
        if (rank == rank_) results.push_back(column.reduced);
      }
    }
    return group_.ReduceScatter(Outputs(results), inputs, options_);
  }

  Work AllGather() {
    TensorList inputs;
    std::vector<Values> results;
    for (int set = Below(3) / 2; set >= 0; --set) {
      const std::vector<Values> parts = DrawParts(DTypeOfSet(set));
      inputs.push_back(Input(parts[rank_]));
      results.insert(results.end(), parts.begin(), parts.end());
    }
    return group_.AllGather(Outputs(results), inputs);
  }

  Work Gather() {
    const std::vector<Values> parts = DrawParts(trial_.dtype);
    return group_.Gather(rank_ == root_ ? Outputs(parts) : TensorList(),
                         Input(parts[rank_]), {.root_rank = root_});
  }

  Work Scatter() {
    const std::vector<Values> parts = DrawParts(trial_.dtype);
    TensorList inputs;
    for (int rank = 0; rank < size_ && rank_ == root_; ++rank)
      inputs.push_back(Input(parts[rank]));
    return group_.Scatter(Outputs({parts[rank_]}), inputs,
                          {.root_rank = root_});
  }

  Work AllToAll() {
    TensorList inputs;
    std::vector<Values> results;
    for (int sender = 0; sender < size_; ++sender) {
      const std::vector<Values> parts = DrawParts(trial_.dtype);
      results.push_back(parts[rank_]);
      for (int rank = 0; rank < size_ && sender == rank_; ++rank)
        inputs.push_back(Input(parts[rank]));
    }
    return group_.AllToAll(Outputs(results), inputs);
  }

  // Each rank sends to the rank whose number is `root_` higher, wrapping
  // around.
  Work Transfer() {
    const std::vector<Values> parts = DrawParts(trial_.dtype);
    const int source = (rank_ + size_ - root_) % size_;
    const TransferOptions options = {
        .tag = static_cast<int64_t>(trial_.seed % kMaxTag)};
    const Work send =
        group_.Send(Input(parts[rank_]), (rank_ + root_) % size_, options);
    Work receive = group_.Recv(Outputs({parts[source]}),
                               own_() % 2 == 0 ? source : kAnySource, options);
    EXPECT_OK(send);
    EXPECT_OK(receive);
    EXPECT_EQ(receive.source_rank(), source);
    return receive;
  }

  void Verify(const Work& work) const {
    ASSERT_OK(work);
    for (size_t i = 0; i < brought_.size(); ++i)
      EXPECT_TRUE(brought_[i].first.Holds(brought_[i].second.Bytes()))
          << "tensor " << i;
    const TensorList outputs = work.Result().value();
    ASSERT_EQ(outputs.size(), results_.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      std::string bytes(outputs[i].bytes(), '\0');
      outputs[i].Pack(0, outputs[i].count(),
                      reinterpret_cast<std::byte*>(bytes.data()));
      EXPECT_EQ(DescribeTensor(outputs[i].dtype(), outputs[i].shape()),
                DescribeTensor(results_[i].dtype, results_[i].shape));
      EXPECT_TRUE(bytes == results_[i].Bytes()) << "output " << i;
    }
  }

 private:
  static constexpr uint64_t kMaxTag = uint64_t{1} << 50;

  int Below(int bound) { return static_cast<int>(common_() % bound); }

  // The last set of a coalesced call has the trial's dtype, and the others any
  // that its reduce op allows.
  DType DTypeOfSet(int set) {
    const auto all = reference::AllReductions();
    while (set > 0) {
      if (const auto& [dtype, op] = all[common_() % all.size()];
          op == trial_.reduce_op)
        return dtype;
    }
    return trial_.dtype;
  }

  Shape DrawShape(DType dtype) {
    int64_t count = trial_.bytes / SizeOf(dtype);
    if (uneven_)
      count = Below(6) == 0 ? 0 : count * (1 + Below(8)) / 8 + Below(3);
    if (count == 1 && Below(2) == 0) return {};
    Shape shape;
    for (int more = Below(3); more > 0; --more) {
      shape.push_back(1 + Below(3));
      count = (count + shape.back() - 1) / shape.back();
    }
    shape.insert(shape.begin() + Below(1 + static_cast<int>(shape.size())),
                 count);
    return shape;
  }

  Column DrawColumn(int operands, DType dtype) {
    const Values empty = {dtype, DrawShape(dtype)};
    Column column = {std::vector<Values>(operands, empty), empty};
    for (int64_t i = std::clamp<int64_t>(empty.count(), 1, kPeriod); i > 0;
         --i) {
      std::vector<std::string> elements;
      for (Values& values : column.operands)
        values.pattern += elements.emplace_back(
            reference::DrawElement(dtype, trial_.reduce_op, common_));
      column.reduced.pattern += reference::ReduceElements(
          dtype, trial_.reduce_op, elements, options_.factor);
    }
    return column;
  }

  // Returns one part for each rank.
  std::vector<Values> DrawParts(DType dtype) {
    if (!uneven_) return DrawColumn(size_, dtype).operands;
    std::vector<Values> parts;
    parts.reserve(size_);
    for (int rank = 0; rank < size_; ++rank)
      parts.push_back(DrawColumn(1, dtype).operands[0]);
    return parts;
  }

  Tensor Bring(const Values& before, const Values& after) {
    return brought_
        .emplace_back(GuardedTensor(before.dtype, before.shape, before.Bytes(),
                                    static_cast<Memory>(own_() % 8 / 3), own_),
                      after)
        .first.tensor();
  }
  Tensor Input(const Values& values) { return Bring(values, values); }
  Tensor InPlace(const Values& before, const Values& after) {
    return Bring(before, results_.emplace_back(after));
  }

  TensorList Outputs(const std::vector<Values>& results) {
    results_ = results;
    TensorList outputs;
    if (own_() % 3 == 0) return outputs;
    for (const Values& result : results)
      outputs.push_back(Bring({result.dtype, result.shape, "?"}, result));
    return outputs;
  }

  const Group& group_;
  const Trial& trial_;
  const int rank_;
  const int size_;
  std::mt19937_64 common_;
  std::mt19937_64 own_;
  const int root_;
  const bool uneven_;
  const AllReduceOptions options_;
  // The tensors that this rank passes to the call, each with the values that it
  // must hold afterwards.
  std::deque<std::pair<GuardedTensor, Values>> brought_;
  std::vector<Values> results_;
};

const std::map<std::string, Work (Runner::*)()>& Calls() {
  static const auto* const calls =
      new std::map<std::string, Work (Runner::*)()>{
          {"allreduce", &Runner::AllReduce},
          {"reduce", &Runner::Reduce},
          {"broadcast", &Runner::Broadcast},
          {"allreduce_coalesced", &Runner::AllReduceCoalesced},
          {"broadcast_coalesced", &Runner::BroadcastCoalesced},
          {"reduce_scatter", &Runner::ReduceScatter},
          {"allgather", &Runner::AllGather},
          {"gather", &Runner::Gather},
          {"scatter", &Runner::Scatter},
          {"alltoall", &Runner::AllToAll},
          {"recv", &Runner::Transfer},
      };
  return *calls;
}

}  // namespace

std::vector<std::string> TrialOperators() {
  std::vector<std::string> names;
  for (const auto& [name, call] : Calls()) names.push_back(name);
  return names;
}

bool Reduces(const std::string& op) {
  return op.find("reduce") != std::string::npos;
}

void RunTrial(const Group& group, const Trial& trial) {
  SCOPED_TRACE(testing::Message()
               << trial.op << " " << NameOf(trial.reduce_op) << " "
               << NameOf(trial.dtype) << ", " << trial.bytes << " bytes, seed "
               << trial.seed);
  Runner runner(group, trial);
  const Work work = (runner.*Calls().at(trial.op))();
  EXPECT_EQ(work.op_type(), trial.op);
  runner.Verify(work);
}

}  // namespace muster
