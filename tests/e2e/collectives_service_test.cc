// The Collectives service as a program with only its stubs sees it.

#include <csignal>

#include "absl/time/clock.h"
#include "core/work/fault.h"
#include "google/protobuf/text_format.h"
#include "grpcpp/channel.h"
#include "muster/v1/collectives.grpc.pb.h"
#include "rpc/rpc.h"
#include "tests/support/ranks.h"

namespace muster {
namespace {

using Stub = v1::Collectives::Stub;

// Makes its requests from text, and adds the job and the member id.
class Caller {
 public:
  explicit Caller(const Rank& rank, std::string member_id = "m")
      : rank_(rank),
        member_id_(std::move(member_id)),
        stub(Dial(rank.options.worker)) {}

  template <typename Request>
  Request Make(const std::string& text) const {
    Request request;
    EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &request))
        << text;
    request.set_job(rank_.options.job);
    request.set_member_id(member_id_);
    return request;
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(
      grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                   Response*),
      const std::string& text = "") {
    grpc::ClientContext context;
    Response response;
    const absl::Status status =
        FromGrpc((stub.*method)(&context, Make<Request>(text), &response));
    return status.ok() ? absl::StatusOr<Response>(response) : status;
  }

  absl::Status Join(const std::string& more = "") {
    return Call(&Stub::Join, absl::StrCat("group: 'train' rank: ", rank_.rank,
                                          " size: ", rank_.size, " ", more))
        .status();
  }

  absl::StatusOr<v1::Work> Run(const std::string& call,
                               const std::string& more = "wait: true") {
    const auto response =
        Call(&Stub::Submit, absl::StrCat("call { ", call, " } ", more));
    return response.ok() ? absl::StatusOr<v1::Work>(response->work())
                         : response.status();
  }

  absl::Status Upload(const std::string& call,
                      const std::vector<std::string>& chunks,
                      bool cancel = false) {
    grpc::ClientContext context;
    v1::UploadResponse response;
    const auto writer = stub.Upload(&context, &response);
    v1::UploadRequest message;
    *message.mutable_submit() =
        Make<v1::SubmitRequest>("wait: true call { " + call + " }");
    writer->Write(message);
    for (const std::string& chunk : chunks) {
      message.set_chunk(chunk);
      writer->Write(message);
    }
    cancel ? context.TryCancel() : static_cast<void>(writer->WritesDone());
    return FromGrpc(writer->Finish());
  }

 private:
  const Rank& rank_;
  const std::string member_id_;

 public:
  Stub stub;
};

// In a process of its own, since the test's must stay without threads.
void AsOneRank(const std::function<void(Caller&)>& body,
               const Arguments& worker_flags = {}) {
  const Cluster cluster({.worker_flags = worker_flags});
  const Ranks ranks(cluster, "a", [&](Rank& rank) {
    Caller caller(rank);
    ASSERT_OK(caller.Join());
    body(caller);
  });
}

TEST(CollectivesServiceTest, BadInputNamesItsFieldAndTakesNoSequenceNumber) {
  AsOneRank([](Caller& caller) {
    const auto input = [](const std::string& tensor) {
      return "operator: 'allreduce' inputs { " + tensor + " }";
    };
    const std::string good = input("dtype: DTYPE_FLOAT32 values: 1");
    for (const auto& [call, words] :
         std::vector<std::pair<std::string, std::string>>{
             {input("dtype: DTYPE_FLOAT32 shape: 3 data: 'abcde'"),
              "inputs[0]: data has 5 bytes, but float32[3] needs 12"},
             {input("dtype: DTYPE_FLOAT32 data: 'abcde'"), "data has 5 bytes"},
             {input("dtype: DTYPE_INT32 shape: [2, 2] values: [1, 2, 3]"),
              "values has 3 numbers, but int32[2, 2] needs 4"},
             {input("dtype: DTYPE_COMPLEX64 values: [1, 2, 3]"),
              "values has 3 numbers"},
             {input("dtype: DTYPE_INT32 shape: 4"), "int32[4] has no elements"},
             {input(
                  "dtype: DTYPE_INT8 shape: [4611686018427387904, 4] fill: 0"),
              "shape of int8[4611686018427387904, 4] is past the limit"},
             {input("dtype: DTYPE_INT8 shape: -1"), "negative extent"},
             {input("dtype: 99 values: 1"), "inputs[0]: dtype 99 is unknown"},
             {input("values: 1"), "dtype is not set"},
             {input("dtype: DTYPE_INT8 values: 128"),
              "values has 128, which is outside the range of int8"},
             {input("dtype: DTYPE_UINT64 int64_values: -1"),
              "outside the range of uint64"},
             {input("dtype: DTYPE_FLOAT16 values: 70000"),
              "outside the range of float16"},
             {input("dtype: DTYPE_INT32 values: 1.5"),
              "int32 needs whole numbers"},
             {input("dtype: DTYPE_INT64 values: 9007199254740993"),
              "int64_values"},
             {input("dtype: DTYPE_INT8 values: 1 data: 'a'"),
              "values and data are both set"},
             {good + " reduce_op: 42", "reduce_op 42 is unknown"},
             {good + " wire_dtype: -3", "wire_dtype -3 is unknown"},
             {good + " output_encoding: 7", "output_encoding 7 is unknown"},
             {good + " outputs { dtype: DTYPE_INT8 }",
              "allreduce takes no outputs"},
             {good + " timeout { seconds: -1 }", "timeout"},
             {"operator: 'broadcast' arguments { key: 'root_rank' value: 1 } "
              "inputs { dtype: DTYPE_INT8 }",
              "root_rank is 1, but the group has ranks 0 to 0"},
             {"operator: 'send' inputs { dtype: DTYPE_INT8 values: 1 }",
              "the argument destination_rank is missing"},
             {"operator: 'nothing'", "operator \"nothing\" is unknown"},
         }) {
      EXPECT_THAT(caller.Run(call), FailsWith(Code::kInvalidArgument, words));
    }
    EXPECT_THAT(
        caller.Run(input("dtype: DTYPE_INT8 shape: 1099511627776 fill: 1")),
        FailsWith(Code::kResourceExhausted, "no room for 1 TiB"));
    EXPECT_EQ(caller.Run(good).value().sequence_number(), 0);
    EXPECT_THAT(caller.Call(&Stub::GetWork, "work_id: 2"),
                FailsWith(Code::kNotFound, "no work 2"));
  });
}

TEST(CollectivesServiceTest, NumbersComeBackExactly) {
  AsOneRank([](Caller& caller) {
    const v1::Work work =
        caller
            .Run(
                "operator: 'allgather' inputs { dtype: DTYPE_UINT64 "
                "uint64_values: 18446744073709551615 } inputs { dtype: "
                "DTYPE_INT64 int64_values: [-9223372036854775808, 1] } "
                "inputs { dtype: DTYPE_BFLOAT16 values: [257, -inf] } inputs { "
                "dtype: DTYPE_INT16 shape: 3 fill: -2 } inputs { dtype: "
                "DTYPE_COMPLEX128 values: [0.1, 2] }")
            .value();
    EXPECT_THAT(work.outputs(0).uint64_values(), ElementsAre(UINT64_MAX));
    EXPECT_THAT(work.outputs(0).shape(), IsEmpty());
    EXPECT_THAT(work.outputs(1).int64_values(), ElementsAre(INT64_MIN, 1));
    EXPECT_THAT(work.outputs(2).values(), ElementsAre(256, -HUGE_VAL));
    EXPECT_THAT(work.outputs(3).values(), ElementsAre(-2, -2, -2));
    EXPECT_THAT(work.outputs(4).values(), ElementsAre(0.1, 2));
  });
}

TEST(CollectivesServiceTest,
     StreamThatStopsHalfWayStartsNothingAndFreesItsRoom) {
  AsOneRank(
      [](Caller& caller) {
        const std::string call =
            "operator: 'allreduce' inputs { dtype: DTYPE_UINT8 shape: 3000000 "
            "}";
        const std::string third(1'000'000, 'x');
        EXPECT_THAT(caller.Upload(call, {third}),
                    FailsWith(Code::kInvalidArgument,
                              "ended after 1000000 of the 3000000 bytes"));
        const auto eventually = [&](const std::vector<std::string>& chunks,
                                    bool cancel, Code code) {
          EXPECT_TRUE(Eventually([&] {
            return caller.Upload(call, chunks, cancel).code() == code;
          }));
        };
        eventually({third, third}, /*cancel=*/true, Code::kCancelled);
        eventually({third, third, third, "x"}, /*cancel=*/false,
                   Code::kInvalidArgument);
        eventually({third, "", third + third}, /*cancel=*/false, Code::kOk);
        const v1::Work work =
            caller.Call(&Stub::GetWork, "work_id: 1").value().work();
        EXPECT_EQ(work.sequence_number(), 0);
        EXPECT_TRUE(work.outputs_omitted());
      },
      {"--tensor-memory", "8MiB"});
}

TEST(CollectivesServiceTest, StreamThatStallsEndsWithItsLease) {
  const Cluster cluster;
  const Ranks ranks(cluster, "a", [](Rank& rank) {
    Caller caller(rank);
    ASSERT_OK(caller.Join("lease { seconds: 2 }"));
    grpc::ClientContext context;
    v1::UploadResponse response;
    const auto writer = caller.stub.Upload(&context, &response);
    v1::UploadRequest message;
    *message.mutable_submit() = caller.Make<v1::SubmitRequest>(
        "call { operator: 'allreduce' inputs { dtype: DTYPE_UINT8 shape: 100 } "
        "}");
    ASSERT_TRUE(writer->Write(message));
    EXPECT_THAT(FromGrpc(writer->Finish()),
                FailsWith(Code::kAborted, "the upload was interrupted"));
  });
}

TEST(CollectivesServiceTest, RetryNeedsNoRoomAndSmallWorksCountToo) {
  const Cluster cluster({.worker_flags = {"--tensor-memory", "8MiB"}});
  const Ranks ranks(cluster, "a", [](Rank& rank) {
    Caller caller(rank);
    ASSERT_OK(caller.Join());
    for (int i = 0; i < 2; ++i)
      EXPECT_EQ(caller
                    .Run("operator: 'allreduce' inputs { dtype: DTYPE_UINT8 "
                         "shape: 4000000 fill: 1 }",
                         "request_id: 'once'")
                    .value()
                    .id(),
                1);
    absl::Status status;
    for (int i = 0; i < 1000 && status.ok(); ++i)
      status = caller.Run("operator: 'recv'", "").status();
    EXPECT_THAT(status, FailsWith(Code::kResourceExhausted, "--tensor-memory"));
  });
}

TEST(SdkOverGrpcTest, OutputsThatWereReadMakeRoomForAnotherGroup) {
  const Cluster cluster({.worker_flags = {"--tensor-memory", "100MiB"}});
  const Ranks ranks(cluster, "a", [](Rank& rank) {
    const Group first = rank.Join("first");
    ExpectGoodAllReduce(first, 8'000'000);
    ExpectGoodAllReduce(rank.Join("second"), 8'000'000);
  });
}

TEST(CollectivesServiceTest, JobThatFillsItsShareLeavesRoomForAnother) {
  const Cluster cluster({.worker_flags = {"--tensor-memory", "8MiB"}});
  const Ranks ranks(cluster, "a", [](Rank& rank) {
    const std::string call =
        "operator: 'allreduce' inputs { dtype: DTYPE_UINT8 shape: 3000000 "
        "fill: 1 }";
    for (const char* job : {"greedy", "modest"}) {
      rank.options.job = job;
      Caller caller(rank);
      ASSERT_OK(caller.Join());
      EXPECT_OK(caller.Run(call));
      EXPECT_THAT(caller.Run(call),
                  FailsWith(Code::kResourceExhausted, "--tensor-memory"));
    }
  });
}

TEST(CollectivesServiceTest, RetriesTakeEffectOnceAndOldWorksAreForgotten) {
  AsOneRank([](Caller& caller) {
    EXPECT_OK(caller.Join());
    EXPECT_THAT(
        caller.Call(&Stub::Join, "group: 'other' size: 1"),
        FailsWith(Code::kAlreadyExists, "is rank 0 of group \"train\""));
    for (int i = 0; i < 2; ++i)
      EXPECT_EQ(
          caller.Run("operator: 'barrier'", "request_id: 'once'").value().id(),
          1);
    for (int i = 0; i < 1030; ++i) ASSERT_OK(caller.Run("operator: 'barrier'"));
    EXPECT_THAT(caller.Call(&Stub::GetWork, "work_id: 1"),
                FailsWith(Code::kNotFound, "any more"));
    EXPECT_OK(caller.Call(&Stub::Leave));
    EXPECT_OK(caller.Call(&Stub::Leave));
    EXPECT_THAT(caller.Call(&Stub::Renew),
                FailsWith(Code::kNotFound, "has no member \"m\""));
  });
}

TEST(CollectivesServiceTest, LeaseRunsOnlyBetweenCallsAndItsEndIsADeath) {
  const Cluster cluster({.workers = 2});
  Latch waiting;
  const Ranks ranks(cluster, "0b", [&](Rank& rank) {
    if (rank.rank == 0) {
      const Group group = rank.Join();
      waiting.Await();
      absl::SleepFor(absl::Milliseconds(2500));
      EXPECT_OK(group.Barrier());
      EXPECT_THAT(group.Barrier(),
                  AllOf(Blames("rank 1"),
                        FailsWith(Code::kAborted,
                                  "made no call within its lease of 2s")));
      return;
    }
    Caller caller(rank);
    ASSERT_OK(caller.Join("lease { seconds: 2 }"));
    EXPECT_EQ(caller.Run("operator: 'barrier'", "").value().state(),
              v1::Work::STATE_PENDING);
    EXPECT_EQ(
        caller.Call(&Stub::WaitWork, "work_id: 1 timeout { nanos: 1000000 }")
            .value()
            .work()
            .state(),
        v1::Work::STATE_PENDING);
    waiting.Arrive();
    EXPECT_EQ(caller.Call(&Stub::WaitWork, "work_id: 1").value().work().state(),
              v1::Work::STATE_SUCCEEDED);
  });
}

TEST(CollectivesServiceTest,
     FailedWorkCarriesItsFaultAndTheMemberCanJoinAgain) {
  const Cluster cluster;
  const Ranks ranks(cluster, "aa", [](Rank& rank) {
    Caller caller(rank, std::to_string(rank.rank));
    ASSERT_OK(caller.Join());
    if (rank.rank == 1) {
      EXPECT_OK(caller.Call(&Stub::Abort, "reason: 'bad batch'"));
    }
    EXPECT_THAT(
        caller.Run("operator: 'barrier'"),
        AllOf(Blames("rank 1"), FailsWith(Code::kAborted, "bad batch")));
    const v1::Work work =
        caller.Call(&Stub::GetWork, "work_id: 1").value().work();
    EXPECT_EQ(work.state(), v1::Work::STATE_FAILED);
    EXPECT_THAT(work.error().fault().at_fault(), ElementsAre(1));
    ASSERT_OK(caller.Join());
    EXPECT_OK(caller.Run("operator: 'barrier'"));
  });
}

TEST(CollectivesServiceTest,
     CallerThatGoesAwayNoLongerClaimsAndStoppingAnswersThoseWhoWait) {
  Cluster cluster;
  const std::string join = R"({"job":"job","group":"g","size":2})";
  Process first(cluster.GrpcurlCommand("Collectives/Join", join));
  cluster.AwaitCli({"status", "--json"}, R"("waiting":[0])");
  first.Stop(SIGKILL);
  cluster.AwaitCli({"status", "--json"}, R"("waiting":[])");

  Process second(cluster.GrpcurlCommand("Collectives/Join", join));
  cluster.AwaitCli({"status", "--json"}, R"("waiting":[0])");
  EXPECT_EQ(cluster.worker(0).Stop(SIGTERM), 0);
  EXPECT_NE(second.Wait(), 0);
  EXPECT_THAT(second.err(), HasSubstr("is stopping"));
}

TEST(SdkOverGrpcTest, FrozenWorkerIsNamed) {
  Cluster cluster({.workers = 2});
  Latch joined;
  Latch frozen;
  const Ranks ranks(cluster, "ab", [&](Rank& rank) {
    const Group group = rank.Join();
    joined.Arrive();
    frozen.Await();
    std::vector<int> values(5'000'000);
    EXPECT_THAT(group.AllReduce(Tensor::Of(values),
                                {.timeout = absl::Milliseconds(500)}),
                AllOf(Blames("rank 1"),
                      FailsWith(Code::kDeadlineExceeded, "does not answer")));
  });
  joined.Await(2);
  Freeze(cluster.worker(1).pid());
  frozen.Arrive();
}

TEST(SdkOverGrpcTest, TensorThatTheWorkerHasNoRoomForFailsTheGenerationByName) {
  const Cluster cluster({.worker_flags = {"--tensor-memory", "8MiB"}});
  const Ranks ranks(cluster, "0a", [](Rank& rank) {
    std::vector<int> values(2'000'000);
    const Group group = rank.Join();
    EXPECT_THAT(group.AllReduce(Tensor::Of(values)),
                AllOf(Blames("rank 1"), Says("--tensor-memory")));
  });
}

TEST(SdkOverGrpcTest, AddressThatIsNoWorkerSaysSo) {
  const Cluster cluster;
  const Ranks ranks(cluster, "a", [&](Rank& rank) {
    rank.options.worker = cluster.address();
    EXPECT_THAT(Join("train", rank.options),
                FailsWith(Code::kFailedPrecondition, "is not a worker"));
  });
}

}  // namespace
}  // namespace muster
