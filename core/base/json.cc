#include "core/base/json.h"

#include "google/protobuf/util/json_util.h"

namespace muster {

std::string ToJson(const google::protobuf::Message& message, bool camel_case) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = !camel_case;
  options.always_print_primitive_fields = true;
  std::string json;
  google::protobuf::util::MessageToJsonString(message, &json, options);
  return json;
}

}  // namespace muster
