#ifndef MUSTER_TESTS_SUPPORT_TEMP_FOLDER_H_
#define MUSTER_TESTS_SUPPORT_TEMP_FOLDER_H_

#include <string>

namespace muster {

// A temporary folder, which the destructor removes. Its path is short enough to
// hold a Unix socket.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const {
    return path_ + "/" + name;
  }

 private:
  std::string path_ = "/tmp/muster-test-XXXXXX";
};

std::string ReadFile(const std::string& path);
// Also creates missing parent folders.
void WriteFile(const std::string& path, const std::string& contents);

}  // namespace muster

#endif  // MUSTER_TESTS_SUPPORT_TEMP_FOLDER_H_
