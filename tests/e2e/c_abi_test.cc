// What only a caller in C can get wrong. The Python package's tests cover the
// rest.

#include "client/c/muster.h"
#include "tests/support/ranks.h"

namespace muster {
namespace {

std::string Message(muster_error* error) {
  std::string message = error == nullptr ? "none" : muster_error_message(error);
  muster_error_free(error);
  return message;
}

TEST(CAbiTest, ExampleInCRunsOnTheSharedLibrary) {
  const Outcome outcome =
      Execute(Muster({"run", "-n", "2", "--", "examples/hello_c"}));
  EXPECT_EQ(outcome.out, "the sum is 3\nthe sum is 3\n") << outcome.err;
}

TEST(CAbiTest, BadStructsAreRefusedAndLaterOnesTakenIfTheirNewFieldsAreZero) {
  const Cluster cluster;
  const Ranks ranks(cluster, "0", [](Rank& rank) {
    muster_join_options options = {0, "train", 0,
                                   1, kJob,    rank.options.worker.c_str()};
    muster_group* group = nullptr;
    EXPECT_THAT(Message(muster_join(&options, &group)),
                HasSubstr("struct_size"));
    options.struct_size = sizeof(options);
    ASSERT_EQ(Message(muster_join(&options, &group)), "none");

    struct {
      muster_call call;
      int64_t later;
    } newer = {{sizeof(newer), "allreduce", nullptr, 1}, 1};
    muster_work* work = nullptr;
    const auto submit = [&] {
      return Message(muster_submit(group, &newer.call, &work));
    };
    EXPECT_THAT(submit(), HasSubstr("a later release"));
    newer.later = 0;
    EXPECT_THAT(submit(), HasSubstr("inputs is NULL"));
    int value = 3;
    muster_tensor tensor = {&value, 99};
    newer.call.inputs = &tensor;
    EXPECT_THAT(submit(), HasSubstr("dtype 99 is unknown"));
    tensor = {&value, MUSTER_INT32, 2};
    EXPECT_THAT(submit(), HasSubstr("shape is NULL"));
    tensor.dimensions = 0;
    ASSERT_EQ(submit(), "none");
    EXPECT_EQ(muster_work_wait(work, -1), MUSTER_SUCCEEDED);
    EXPECT_EQ(muster_work_sequence_number(work), 0);
    muster_work_free(work);
    muster_group_free(group);
  });
}

}  // namespace
}  // namespace muster
