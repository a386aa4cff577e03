#ifndef MUSTER_TESTS_SUPPORT_TEMP_FOLDER_H_
#define MUSTER_TESTS_SUPPORT_TEMP_FOLDER_H_

#include <string>

namespace muster {

// A new folder that goes with the object. Its path leaves room for a socket's.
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
// Creates the folders above it too.
void WriteFile(const std::string& path, const std::string& contents);

}  // namespace muster

#endif  // MUSTER_TESTS_SUPPORT_TEMP_FOLDER_H_
