#include "core/base/secret.h"

#include <openssl/crypto.h>
#include <unistd.h>

#include "absl/strings/escaping.h"
#include "core/base/log.h"
#include "core/base/status.h"

namespace muster {

std::string RandomId() {
  char bytes[16];
  if (getentropy(bytes, sizeof(bytes)) != 0)
    Die(SystemError("getting random bytes"));
  return absl::BytesToHexString(absl::string_view(bytes, sizeof(bytes)));
}

bool SecretsEqual(absl::string_view a, absl::string_view b) {
  return a.size() == b.size() &&
         CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace muster
