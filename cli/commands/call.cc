#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "cli/commands/dispatch_client.h"
#include "cli/format/output.h"
#include "cli/format/tensor_text.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/work/fault.h"
#include "muster/dtype.h"

namespace muster {
namespace {

struct CallFlags {
  std::string op;
  std::vector<std::string> tensors;
  std::string dtype = "float32";
  std::string reduce_op;
  std::string wire_dtype;
  std::vector<std::string> arguments;
  int repeat = 1;
  bool explain = false;
  DispatchFlags dispatch = {.job = "call",
                            .client = {.timeout = absl::Seconds(30)}};
};

std::vector<std::string> ReduceOps() {
  std::vector<std::string> names(kReduceOpCount);
  for (int i = 0; i < kReduceOpCount; ++i)
    names[i] = std::string(NameOf(static_cast<ReduceOp>(i)));
  return names;
}

absl::StatusOr<v1::BoxedCall> CallWithoutTensors(const CallFlags& flags) {
  v1::BoxedCall call;
  call.set_operator_(Printable(
      absl::StrReplaceAll(absl::AsciiStrToLower(flags.op), {{"-", "_"}})));
  if (v1::ReduceOp op; v1::ReduceOp_Parse(
          "REDUCE_OP_" + absl::AsciiStrToUpper(flags.reduce_op), &op))
    call.set_reduce_op(op);
  if (!flags.wire_dtype.empty()) {
    MUSTER_ASSIGN_OR_RETURN(const v1::Dtype dtype,
                            ParseDtype(flags.wire_dtype));
    call.set_wire_dtype(dtype);
  }
  for (const std::string& text : flags.arguments) {
    const std::pair<std::string, std::string> argument =
        absl::StrSplit(text, absl::MaxSplits('=', 1));
    if (!absl::SimpleAtod(argument.second,
                          &(*call.mutable_arguments())[Printable(
                              absl::StripAsciiWhitespace(argument.first))]))
      return Invalid("--arg ", Quoted(text), " is not NAME=NUMBER");
  }

  return call;
}

// Returns one call for each rank.
absl::StatusOr<std::vector<v1::BoxedCall>> MakeCalls(const CallFlags& flags,
                                                     int size) {
  MUSTER_ASSIGN_OR_RETURN(const v1::BoxedCall common,
                          CallWithoutTensors(flags));
  MUSTER_ASSIGN_OR_RETURN(const v1::Dtype dtype, ParseDtype(flags.dtype));
  std::vector<v1::BoxedCall> calls(size, common);
  for (absl::string_view text : flags.tensors) {
    int only = -1;
    if (const size_t equals = text.find('=');
        equals != absl::string_view::npos) {
      if (!absl::SimpleAtoi(text.substr(0, equals), &only) || only < 0 ||
          only >= size)
        return Invalid(
            Quoted(text.substr(0, equals)), " is not a rank from 0 to ",
            size - 1,
            "; to pass an argument to the operator, use --arg NAME=NUMBER");
      text.remove_prefix(equals + 1);
    }
    MUSTER_ASSIGN_OR_RETURN(const v1::Tensor tensor, ParseTensor(text, dtype));
    for (int rank = 0; rank < size; ++rank) {
      if (only < 0 || only == rank) *calls[rank].add_inputs() = tensor;
    }
  }
  return calls;
}

absl::Status ListOperators(const DispatchClient& client, bool json) {
  MUSTER_ASSIGN_OR_RETURN(const auto list,
                          client.Ask(&v1::Dispatch::Stub::ListOperators, {}));
  for (const v1::OperatorInfo& op : list.operators())
    PrintLine(json ? ToJson(op)
                   : absl::StrCat(op.schema(), "\n    ", op.summary()));
  return absl::OkStatus();
}

absl::Status Explain(const DispatchClient& client,
                     const std::vector<v1::BoxedCall>& calls, bool json) {
  v1::ExplainRequest request;
  *request.mutable_call() = calls[0];
  request.set_workers(static_cast<int>(calls.size()));
  MUSTER_ASSIGN_OR_RETURN(const auto response,
                          client.Ask(&v1::Dispatch::Stub::Explain, request));
  PrintLine(json ? ToJson(response) : response.signature());
  if (json) return absl::OkStatus();
  Table table({"KEY", "KERNEL"});
  for (const v1::Kernel& kernel : response.kernels())
    table.Add({kernel.key(), kernel.debug()});
  table.Print();
  return absl::OkStatus();
}

void PrintResults(const v1::CallResponse& response) {
  Table table({"RANK", "WORKER", "SEQ", "DURATION", "RESULT"});
  for (const v1::CallResult& result : response.results()) {
    const v1::Work& work = result.work();
    if (work.state() != v1::Work::STATE_SUCCEEDED) {
      table.Add({absl::StrCat(result.rank()), result.worker(),
                 work.id() == 0 ? "-" : absl::StrCat(work.sequence_number()),
                 "-", result.silent() ? "no answer" : "failed"});
      continue;
    }
    const std::string outputs = absl::StrJoin(
        work.outputs(), "  ", [](std::string* out, const v1::Tensor& tensor) {
          out->append(FormatTensor(tensor));
        });
    table.Add({absl::StrCat(result.rank()), result.worker(),
               absl::StrCat(work.sequence_number()),
               FormatElapsed(MedianDuration(result)),
               outputs.empty() ? "done" : outputs});
  }
  table.Print();
}

absl::StatusOr<int> Run(const CallFlags& flags) {
  const bool json = flags.dispatch.client.json;
  MUSTER_ASSIGN_OR_RETURN(const DispatchClient client,
                          DispatchClient::Connect(flags.dispatch));
  if (flags.op.empty()) return ExitCode(ListOperators(client, json));
  MUSTER_ASSIGN_OR_RETURN(const std::vector<std::string> workers,
                          client.ChosenWorkers());
  MUSTER_ASSIGN_OR_RETURN(const std::vector<v1::BoxedCall> calls,
                          MakeCalls(flags, static_cast<int>(workers.size())));
  if (flags.explain) return ExitCode(Explain(client, calls, json));

  MUSTER_ASSIGN_OR_RETURN(const v1::CallResponse response,
                          client.Call(workers, calls, flags.repeat));
  json ? PrintLine(ToJson(response)) : PrintResults(response);
  if (response.has_fault())
    return FaultError(calls[0].operator_(), response.fault());
  return 0;
}

}  // namespace

void AddCallCommand(Command muster) {
  const auto flags = std::make_shared<CallFlags>();
  Command command = muster.Subcommand("call",
                                      "Run an operator with each worker acting "
                                      "as a rank, or list the operators");
  command.Add(
      "OPERATOR", flags->op,
      "The operator, such as allreduce; leave it out to list all operators");
  command.Add("TENSOR", flags->tensors,
              "The inputs, each as [RANK=][DTYPE:]NUMBERS; without RANK, every "
              "rank gets the tensor");
  command
      .Add("--dtype", flags->dtype,
           "The dtype of tensors that do not specify one")
      .As("DTYPE");
  command
      .Add("--reduce-op,--op", flags->reduce_op,
           "The reduce op; by default sum")
      .OneOf(ReduceOps());
  command
      .AddEach("--arg", flags->arguments,
               "A numeric argument of the operator, such as root_rank=1; can "
               "be repeated")
      .As("NAME=NUMBER");
  command
      .Add("--wire-dtype", flags->wire_dtype,
           "Compress an allreduce to float16 or bfloat16")
      .As("DTYPE");
  command
      .Add("--repeat", flags->repeat,
           "Call this many times, and show the median duration")
      .Between(1, 10000);
  command.Add("--explain", flags->explain,
              "Show which kernels the call would use, without running it");
  flags->dispatch.AddTo(command);
  command.Footer(
      "Examples:\n  muster call allreduce 1,2,3 --reduce-op avg\n  muster call "
      "allgather '0=int32:[1]' '1=int32:[2, 3]' --workers node-a,node-b");
  command.Run([flags] { return Run(*flags); });
}

}  // namespace muster
