#ifndef MUSTER_CORE_BASE_JSON_H_
#define MUSTER_CORE_BASE_JSON_H_

#include <string>

#include "google/protobuf/message.h"

namespace muster {

// Formats `message` as one line of JSON, including fields that have their
// default value. Field names are spelled as in the .proto file, or in camelCase
// if `camel_case` is set.
std::string ToJson(const google::protobuf::Message& message,
                   bool camel_case = false);

}  // namespace muster

#endif  // MUSTER_CORE_BASE_JSON_H_
