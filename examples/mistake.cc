// A job with a bug: rank 2 broadcasts a step count while the others average
// their gradients. Every rank gets the same error at once, and rank 0 prints
// it.
//
//   muster run -n 4 -- mistake

#include <cstdint>
#include <iostream>
#include <vector>

#include <muster/group.h>

int main() {
  const absl::StatusOr<muster::Group> group = muster::Join("train");
  if (!group.ok()) {
    std::cerr << group.status().message() << "\n";
    return 1;
  }
  std::vector<float> memory(size_t{1024} * 512);
  const muster::Tensor gradients =
      muster::Tensor::Of(memory).View(0, {1024, 512});
  absl::Status status;
  for (int64_t step = 0; step < 500 && status.ok(); ++step) {
    if (step == 412 && group->rank() == 2) {
      status =
          group->Broadcast(muster::Tensor(&step, muster::DType::kInt64, {1}))
              .Wait();
    } else {
      status =
          group->AllReduce(gradients, {.reduce_op = muster::ReduceOp::kAvg})
              .Wait();
    }
  }
  if (group->rank() == 0) std::cout << status.message() << "\n";
  // This program is there to show the error, so getting it is success.
  return muster::AtFault(status) == std::vector<int>{2} ? 0 : 1;
}
