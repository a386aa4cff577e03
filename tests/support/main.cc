// Runs the tests of one source file of a program that holds several. The name
// by which the program is started selects the file: faults_test runs the tests
// in faults_test.cc.

#include <filesystem>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  const std::filesystem::path name = std::filesystem::path(argv[0]).filename();
  const testing::UnitTest& all = *testing::UnitTest::GetInstance();
  std::string filter = GTEST_FLAG_GET(filter);
  if (filter.find('-') == std::string::npos) filter += '-';
  for (int i = 0; i < all.total_test_suite_count(); ++i) {
    const testing::TestSuite& suite = *all.GetTestSuite(i);
    for (int j = 0; j < suite.total_test_count(); ++j) {
      const testing::TestInfo& test = *suite.GetTestInfo(j);
      if (std::filesystem::path(test.file()).stem() != name)
        filter += std::string(":") + suite.name() + "." + test.name();
    }
  }
  GTEST_FLAG_SET(filter, filter);
  return RUN_ALL_TESTS();
}
