// Data-parallel training on Fashion-MNIST: each rank takes its share of every
// batch, and a bucketer averages the gradients as the backward pass makes them.
//
//   muster run -n 4 --workers 2 -- train [FOLDER]

#include <algorithm>
#include <cstring>
#include <iostream>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include <muster/group.h>
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "core/base/status.h"
#include "examples/mlp.h"

namespace example {
namespace {

using muster::Tensor;

constexpr int kEpochs = 3;
constexpr size_t kBatchPerRank = 32;
constexpr float kLearningRate = 0.1F;
constexpr float kMomentum = 0.9F;

class Trainer {
 public:
  // Each rank starts from other weights, until Train() broadcasts rank 0's.
  explicit Trainer(muster::Group group)
      : group_(std::move(group)), model_(group_.rank()) {
    for (int i = 0; i < Mlp::kParameters; ++i) {
      parameters_.push_back(Tensor::Of(model_.parameter(i)));
      velocities_.emplace_back(model_.parameter(i).size());
    }
  }

  absl::Status Train(const Dataset& training, const Dataset& test) {
    for (const Tensor& parameter : parameters_)
      MUSTER_RETURN_IF_ERROR(group_.Broadcast(parameter).Wait());
    // Small enough that the second layer travels while the first is computed.
    MUSTER_ASSIGN_OR_RETURN(
        bucketer_,
        muster::MakeBucketer(group_, parameters_, {.bucket_bytes = 64 << 10}));

    const absl::Time start = absl::Now();
    const size_t batch_size = kBatchPerRank * group_.size();
    const size_t steps = training.size() / batch_size;
    std::vector<size_t> order(training.size());
    std::iota(order.begin(), order.end(), 0);
    for (int epoch = 0; epoch < kEpochs; ++epoch) {
      const muster::ScopedCallContext scope(
          muster::CallContext::Current().WithLabel("epoch",
                                                   absl::StrCat(epoch + 1)));
      std::shuffle(order.begin(), order.end(), std::mt19937(epoch));
      std::vector<float> loss = {0};
      for (size_t step = 0; step < steps; ++step) {
        const auto batch = absl::MakeConstSpan(order).subspan(
            step * batch_size + group_.rank() * kBatchPerRank, kBatchPerRank);
        loss[0] += model_.Forward(training, batch) / static_cast<float>(steps);
        const float done = static_cast<float>(epoch * steps + step) /
                           static_cast<float>(kEpochs * steps);
        MUSTER_RETURN_IF_ERROR(Update(kLearningRate * (1 - done)));
      }
      MUSTER_RETURN_IF_ERROR(
          group_.Reduce(Tensor::Of(loss), {.reduce_op = muster::ReduceOp::kAvg})
              .Wait());
      MUSTER_ASSIGN_OR_RETURN(const double accuracy, Accuracy(test));
      Say(absl::StrFormat(
          "epoch %d of %d   loss %.3f   test accuracy %.2f%%   %.1f s",
          epoch + 1, kEpochs, loss[0], 100 * accuracy,
          absl::ToDoubleSeconds(absl::Now() - start)));
    }
    return CompareReplicas();
  }

 private:
  absl::Span<float> gradient(int parameter) const {
    return bucketer_->gradient(parameter).values<float>();
  }

  absl::Status Update(float learning_rate) {
    model_.BackwardLayer2(gradient(Mlp::kWeights2), gradient(Mlp::kBiases2));
    for (const int ready : {Mlp::kWeights2, Mlp::kBiases2})
      MUSTER_RETURN_IF_ERROR(bucketer_->MarkReady(ready));
    model_.BackwardLayer1(gradient(Mlp::kWeights1), gradient(Mlp::kBiases1));
    for (const int ready : {Mlp::kWeights1, Mlp::kBiases1})
      MUSTER_RETURN_IF_ERROR(bucketer_->MarkReady(ready));
    MUSTER_RETURN_IF_ERROR(bucketer_->Finish());

    for (int which = 0; which < Mlp::kParameters; ++which) {
      const float* average = gradient(which).data();
      float* weights = model_.parameter(which).data();
      for (float& velocity : velocities_[which]) {
        // Left to decay, a dead unit's velocity turns subnormal, which is slow.
        velocity = std::abs(velocity) < 1e-20F
                       ? *average++
                       : kMomentum * velocity + *average++;
        *weights++ -= learning_rate * velocity;
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<double> Accuracy(const Dataset& test) const {
    std::vector<int> correct = {0};
    for (size_t i = group_.rank(); i < test.size(); i += group_.size())
      correct[0] += model_.Classify(test.image(i)) == test.labels[i] ? 1 : 0;
    MUSTER_RETURN_IF_ERROR(group_.AllReduce(Tensor::Of(correct)).Wait());
    return correct[0] / static_cast<double>(test.size());
  }

  absl::Status CompareReplicas() const {
    int64_t count = 0;
    for (const Tensor& mine : parameters_) {
      std::vector<float> all(mine.count() * group_.size());
      MUSTER_RETURN_IF_ERROR(group_.AllGather(Tensor::Of(all), mine).Wait());
      for (int rank = 0; rank < group_.size(); ++rank) {
        if (std::memcmp(&all[rank * mine.count()], mine.data(), mine.bytes()) ==
            0)
          continue;
        return absl::DataLossError(absl::StrCat(
            "the replicas of ranks ", group_.rank(), " and ", rank, " differ"));
      }
      count += mine.count();
    }
    Say(absl::StrCat("all ", group_.size(),
                     " replicas are bit-identical in their ", count,
                     " parameters"));
    return absl::OkStatus();
  }

  void Say(const std::string& line) const {
    if (group_.rank() == 0) std::cout << line << "\n" << std::flush;
  }

  const muster::Group group_;
  Mlp model_;
  muster::TensorList parameters_;
  std::vector<std::vector<float>> velocities_;
  std::unique_ptr<muster::Bucketer> bucketer_;
};

absl::Status Run(const std::string& folder) {
  MUSTER_ASSIGN_OR_RETURN(const Dataset training,
                          Dataset::Load(folder, "train"));
  MUSTER_ASSIGN_OR_RETURN(const Dataset test, Dataset::Load(folder, "t10k"));
  MUSTER_ASSIGN_OR_RETURN(muster::Group group, muster::Join("train"));
  return Trainer(std::move(group)).Train(training, test);
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  const absl::Status status =
      example::Run(argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist");
  if (!status.ok()) std::cerr << absl::StrCat(status.message(), "\n");
  return status.ok() ? 0 : 1;
}
