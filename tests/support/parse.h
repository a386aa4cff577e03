#ifndef MUSTER_TESTS_SUPPORT_PARSE_H_
#define MUSTER_TESTS_SUPPORT_PARSE_H_

#include <string>

#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"

namespace muster {

// Reads a message in Protobuf's text format.
template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message))
      << text;
  return message;
}

}  // namespace muster

#endif  // MUSTER_TESTS_SUPPORT_PARSE_H_
