// A BoxedCall with its tensors, from the wire through the kernels and back into
// a reply.

#include "google/protobuf/stubs/logging.h"
#include "tests/fuzz/samples.h"
#include "tests/fuzz/target.h"

namespace muster {

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds;
  for (const v1::BoxedCall& call : SampleCalls())
    seeds.push_back(call.SerializeAsString());
  return seeds;
}

bool Decode(absl::string_view bytes) {
  const google::protobuf::LogSilencer silencer;
  v1::BoxedCall message;
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
    return false;
  const Layout layout = {{0, 0}, {{0, 1}}};
  const WorkSetting setting = SettingFor(layout);
  const std::unique_ptr<Submission> parts[] = {Hold(message, 0, setting),
                                               Hold(message, 1, setting)};
  if (parts[0] == nullptr || parts[1] == nullptr ||
      parts[0]->signature.ToString().empty() || parts[0]->call.is_transfer())
    return false;

  AsyncWork work(setting, 0, parts);
  if (!work.Plan({}).ok()) return false;
  work.Execute();
  TensorList tensors;
  for (const OperandList* list :
       {&parts[0]->call.operands, &parts[0]->added_outputs}) {
    for (const Operand& operand : *list)
      tensors.emplace_back(operand.data, operand.dtype, operand.shape);
  }
  v1::Work reply;
  WriteOutputs(tensors, message.output_encoding() == v1::ENCODING_BYTES, 4096,
               reply);
  return work.result().ok();
}

}  // namespace muster
