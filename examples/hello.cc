// The smallest job: each rank brings its number, and all get the sum.
//
//   muster run -n 4 -- hello

#include <cstdio>
#include <vector>

#include <muster/group.h>

int main() {
  absl::StatusOr<muster::Group> group = muster::Join("hello");
  absl::Status status = group.status();
  if (group.ok()) {
    std::vector<int> values = {group->rank()};
    status = group->AllReduce(muster::Tensor::Of(values)).Wait();
    if (status.ok())
      std::printf("rank %d of %d: the sum is %d\n", group->rank(),
                  group->size(), values[0]);
  }
  if (!status.ok())
    std::fprintf(stderr, "%s\n", std::string(status.message()).c_str());
  return status.ok() ? 0 : 1;
}
