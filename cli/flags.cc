#include "cli/flags.h"

#include <fstream>

#include "cli/private_jobs.h"
#include "client/cpp/coordinator_client.h"
#include "client/cpp/environment.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace muster {

void TokenFlag::AddTo(Command command) {
  command
      .Add("--token-file", file,
           "Read the token from this file, not from MUSTER_TOKEN")
      .As("PATH");
}

absl::StatusOr<std::string> TokenFlag::Read() const {
  if (file.empty()) return TokenOrEnv("");
  std::ifstream stream(file);
  if (!stream) return SystemError("cannot read ", Quoted(file));
  std::string text(4096, '\0');
  text.resize(stream.read(text.data(), std::ssize(text)).gcount());
  absl::StatusOr<std::string> token = TokenOrEnv(text + "\n");
  if (!token.ok()) return Invalid(Quoted(file), ": ", token.status().message());
  if (token->empty()) return Invalid(Quoted(file), " holds no token");
  return token;
}

void AddTlsFlags(Command command, TlsFiles& files) {
  command
      .Add("--tls-ca", files.ca,
           "Speak TLS, and trust the certificates of this CA")
      .As("PATH")
      .OrEnv("MUSTER_TLS_CA");
  command.Add("--tls-cert", files.cert, "The certificate to show")
      .As("PATH")
      .OrEnv("MUSTER_TLS_CERT");
  command.Add("--tls-key", files.key, "Its key")
      .As("PATH")
      .OrEnv("MUSTER_TLS_KEY");
}

void ClientFlags::AddTo(Command command) {
  command.Add("--coordinator", coordinator, "The coordinator's addresses")
      .As("HOST:PORT,...")
      .OrEnv("MUSTER_COORDINATOR");
  token.AddTo(command);
  AddTlsFlags(command, tls);
  command.Add("--timeout", timeout, "How long to wait, such as 500ms or 2m");
  command.Add("--json", json, "Print JSON, one object a line");
}

void JobFlags::AddTo(Command command, const std::string& help) {
  command.Add("JOB,--job", job, help).OrEnv("MUSTER_JOB");
  command.Add("--local", local,
              "The job runs on this host, on servers that `muster run` or the "
              "PyTorch backend has started");
  client.AddTo(command);
}

absl::StatusOr<JobConnection> JobFlags::Connect(bool needs_job) const {
  JobConnection connection = {job};
  std::string coordinator = client.coordinator;
  MUSTER_ASSIGN_OR_RETURN(std::string token, client.token.Read());
  if (local) {
    MUSTER_ASSIGN_OR_RETURN(auto settings, FindPrivateJob(job));
    // Private servers speak no TLS.
    for (const char* variable : kTlsVariables) unsetenv(variable);
    connection.name = settings["MUSTER_JOB"];
    coordinator = settings["MUSTER_COORDINATOR"];
    if (settings.contains("MUSTER_TOKEN")) token = settings["MUSTER_TOKEN"];
  }
  if (needs_job && connection.name.empty())
    return Invalid(
        "name a job, set MUSTER_JOB, or pass --local; `muster status` lists "
        "the jobs");
  if (!connection.name.empty())
    MUSTER_RETURN_IF_ERROR(CheckName("job", connection.name));
  MUSTER_ASSIGN_OR_RETURN(
      connection.client,
      CoordinatorClient::Create(coordinator, token,
                                local ? TlsFiles() : client.tls));
  return connection;
}

}  // namespace muster
