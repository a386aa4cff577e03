#ifndef MUSTER_CORE_BASE_JSON_H_
#define MUSTER_CORE_BASE_JSON_H_

#include <string>

#include "google/protobuf/message.h"

namespace muster {

// One line of JSON, with the protos' field names, or those in camelCase, and
// their default values.
std::string ToJson(const google::protobuf::Message& message,
                   bool camel_case = false);

}  // namespace muster

#endif  // MUSTER_CORE_BASE_JSON_H_
