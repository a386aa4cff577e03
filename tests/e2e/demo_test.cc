#include "tests/support/cluster.h"
#include "tests/support/matchers.h"

namespace muster {
namespace {

TEST(DemoTest, TrainsIdenticalReplicasAndShowsTheMistake) {
  Process demo({"examples/demo.sh", kMuster, "examples"});
  ASSERT_EQ(demo.Wait(), 0) << demo.out() << demo.err();
  EXPECT_GE(
      std::stod(demo.AwaitOutput("epoch 3 of 3[^\n]*test accuracy ([0-9.]+)%")),
      84);
  EXPECT_THAT(
      demo.out(),
      AllOf(HasSubstr("all 4 replicas are bit-identical"),
            HasSubstr("train  allreduce"),
            HasSubstr("allreduce #412 in group \"train\" (generation 1) "
                      "failed: the ranks disagree; at fault: rank 2")));
}

}  // namespace
}  // namespace muster
