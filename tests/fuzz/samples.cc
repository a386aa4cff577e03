#include "tests/fuzz/samples.h"

#include "absl/strings/str_cat.h"
#include "core/base/log.h"
#include "google/protobuf/text_format.h"

namespace muster {

std::vector<v1::BoxedCall> SampleCalls() {
  const std::string floats =
      "inputs { dtype: DTYPE_FLOAT32 values: [1, 2.5, -3] } ";
  const std::string halves =
      "inputs { dtype: DTYPE_FLOAT16 shape: [2, 1] data: 'abcd' } ";
  const std::string longs =
      "inputs { dtype: DTYPE_INT64 int64_values: [2, 0, 2] } ";
  const std::string output = "outputs { dtype: DTYPE_FLOAT32 shape: 3 } ";
  std::vector<v1::BoxedCall> calls;
  // NOLINTBEGIN(bugprone-suspicious-missing-comma): long texts go on in the
  // next line.
  for (const std::string& text : std::vector<std::string>{
           "operator: 'barrier' name: 'n' timeout { seconds: 1 } context { "
           "call_site: 'a.py:3' labels { key: 'k' value: 'v' } }",
           "operator: 'allreduce' reduce_op: REDUCE_OP_AVG " + floats + floats,
           "operator: 'allreduce' reduce_op: REDUCE_OP_PRODUCT inputs { dtype: "
           "DTYPE_COMPLEX64 shape: 5 fill: 2 }",
           "operator: 'allreduce_coalesced' reduce_op: REDUCE_OP_PREMUL_SUM "
           "arguments { key: 'factor' value: 2 } inputs { dtype: "
           "DTYPE_FLOAT8_E5M2 values: 1 } " +
               halves,
           "operator: 'reduce' reduce_op: REDUCE_OP_BXOR inputs { dtype: "
           "DTYPE_UINT64 uint64_values: [1, 2] }",
           "operator: 'broadcast' arguments { key: 'root_rank' value: 1 } " +
               halves,
           "operator: 'broadcast_coalesced' " + halves + longs,
           "operator: 'allgather' " + floats + output + output,
           "operator: 'allgather' output_encoding: ENCODING_NUMBERS " + halves +
               longs,
           "operator: 'gather' " + longs,
           "operator: 'alltoall' " + floats + floats + output + output,
           "operator: 'reduce_scatter' " + floats + floats + output,
           "operator: 'sparse_allreduce' " + longs + floats +
               "inputs { dtype: DTYPE_INT64 shape: 1 values: 4 }",
           "operator: 'topk' arguments { key: 'k' value: 2 } " + floats + longs,
       }) {
    if (!google::protobuf::TextFormat::ParseFromString(text,
                                                       &calls.emplace_back()))
      Die(absl::InternalError(text));
  }
  // NOLINTEND(bugprone-suspicious-missing-comma)
  return calls;
}

WorkSetting SettingFor(const Layout& layout) {
  static auto* const pool = new ComputePool(1);
  return {layout, *pool, MemoryBudget(int64_t{12} << 20), "job"};
}

std::unique_ptr<Submission> Hold(const v1::BoxedCall& message, int rank,
                                 const WorkSetting& setting) {
  absl::StatusOr<HeldCall> held =
      HeldCall::Read(message, rank, setting.layout.size(), setting.budget,
                     setting.job, /*chunks_follow=*/false);
  if (!held.ok()) return nullptr;
  auto submission = std::make_unique<Submission>(std::move(held->call),
                                                 std::move(held->context), 0);
  submission->memory.assign(held->memory.begin(), held->memory.end());
  return submission;
}

}  // namespace muster
