#include "core/base/log.h"

#include <atomic>
#include <cstdlib>
#include <memory>

#include "core/base/json.h"
#include "google/protobuf/wrappers.pb.h"
#include "spdlog/logger.h"
#include "spdlog/sinks/stdout_sinks.h"

namespace muster {
namespace {

std::atomic<bool> as_json = false;

spdlog::logger& Logger() {
  static auto* const logger = new spdlog::logger(
      "muster", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  return *logger;
}

spdlog::level::level_enum ToSpdlog(LogLevel level) {
  constexpr spdlog::level::level_enum kLevels[] = {
      spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
      spdlog::level::err};
  return kLevels[static_cast<int>(level)];
}

}  // namespace

void LogLine(LogLevel level, absl::string_view message) {
  google::protobuf::StringValue text;
  text.set_value(std::string(message));
  Logger().log(ToSpdlog(level), as_json ? ToJson(text) : text.value());
}

void LogAsJson() {
  as_json = true;
  Logger().set_pattern(
      R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":%v})",
      spdlog::pattern_time_type::utc);
}

void SetLogLevel(LogLevel level) { Logger().set_level(ToSpdlog(level)); }

void Die(const absl::Status& status) {
  LogLine(LogLevel::kError, status.message());
  std::abort();
}

}  // namespace muster
