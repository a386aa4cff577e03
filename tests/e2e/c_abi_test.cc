// What only a caller in C can get wrong. The Python package's tests cover the
// rest.

#include "muster/muster.h"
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

muster_group* JoinAlone(const Rank& rank) {
  const muster_join_options options = {
      sizeof(options), "train", 0, 1, kJob, rank.options.worker.c_str()};
  muster_group* group = nullptr;
  EXPECT_EQ(Message(muster_join(&options, &group)), "none");
  return group;
}

// Starts a send or a receive of `value` between rank 0 and itself.
muster_work* Transfer(const muster_group* group, bool send, int* value,
                      int tag) {
  const muster_tensor tensor = {value, MUSTER_INT32};
  const muster_argument arguments[] = {
      {send ? "destination_rank" : "source_rank", 0},
      {"tag", static_cast<double>(tag)}};
  const muster_call call = {
      sizeof(call), send ? "send" : "recv", &tensor,   send ? 1 : 0,
      &tensor,      send ? 0 : 1,           arguments, 2};
  muster_work* work = nullptr;
  EXPECT_EQ(Message(muster_submit(group, &call, &work)), "none");
  return work;
}

TEST(CAbiTest, CompletionQueueReportsWorksAsTheyEndEvenIfTheyAreFreed) {
  const Cluster cluster;
  const Ranks ranks(cluster, "0", [](Rank& rank) {
    muster_group* group = JoinAlone(rank);
    muster_completions* queue = nullptr;
    ASSERT_EQ(Message(muster_completions_create(&queue)), "none");
    int received[3] = {};
    for (int i = 0; i < 3; ++i) {
      muster_work* work = Transfer(group, false, &received[i], i);
      const muster_tensor* outputs = nullptr;
      int64_t count = 0;
      EXPECT_THAT(Message(muster_work_result(work, &outputs, &count)),
                  HasSubstr("still pending"));
      muster_completions_add(queue, work, 10 + i);
      muster_work_free(work);
    }
    int64_t tag = 0;
    EXPECT_EQ(muster_completions_next(queue, 0, &tag), 0);
    for (int i : {2, 0}) {
      int sent = 7;
      muster_work* work = Transfer(group, true, &sent, i);
      ASSERT_EQ(muster_completions_next(queue, -1, &tag), 1);
      EXPECT_EQ(tag, 10 + i);
      EXPECT_EQ(received[i], 7);
      EXPECT_EQ(muster_work_wait(work, -1), MUSTER_SUCCEEDED);
      muster_work_free(work);
    }
    muster_completions_add(queue, nullptr, -5);
    EXPECT_EQ(muster_completions_next(queue, 0, &tag), 1);
    EXPECT_EQ(tag, -5);
    // The last receive ends after the queue has gone.
    muster_completions_free(queue);
    muster_group_free(group);
  });
}

TEST(CAbiTest, CheckThatAGroupCannotInheritIsRefused) {
  const Cluster cluster;
  const Ranks ranks(cluster, "0", [](Rank& rank) {
    muster_group* group = JoinAlone(rank);
    muster_join_options options = {sizeof(options)};
    options.check_finite = 1;
    const int64_t members[] = {0};
    muster_group* made = nullptr;
    EXPECT_THAT(Message(muster_subgroup(group, members, 1, &options, &made)),
                HasSubstr("check_finite is off"));
    EXPECT_THAT(Message(muster_reform(group, &options, &made)),
                HasSubstr("check_finite is off"));
    muster_group_free(group);
  });
}

}  // namespace
}  // namespace muster
