#include "core/base/log.h"

#include <cstdlib>
#include <memory>

#include "spdlog/logger.h"
#include "spdlog/sinks/stdout_sinks.h"

namespace muster {
namespace {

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
  Logger().log(ToSpdlog(level),
               spdlog::string_view_t(message.data(), message.size()));
}

void SetLogLevel(LogLevel level) { Logger().set_level(ToSpdlog(level)); }

void Die(const absl::Status& status) {
  LogLine(LogLevel::kError, status.message());
  std::abort();
}

}  // namespace muster
