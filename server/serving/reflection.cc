#include "server/serving/reflection.h"

#include <utility>

#include "google/protobuf/descriptor.h"
#include "google/protobuf/descriptor.pb.h"
#include "grpc/reflection/v1alpha/reflection.grpc.pb.h"

namespace muster {
namespace {

namespace api = grpc::reflection::v1alpha;

constexpr unsigned char kDescriptors[] = {
#include "proto/descriptors.inc"
};

class ReflectionService final : public api::ServerReflection::CallbackService {
 public:
  explicit ReflectionService(std::vector<std::string> services)
      : services_(std::move(services)) {
    services_.insert(
        services_.end(),
        {"grpc.health.v1.Health", api::ServerReflection::service_full_name()});
    google::protobuf::FileDescriptorSet files;
    files.ParseFromArray(kDescriptors, sizeof(kDescriptors));
    for (const google::protobuf::FileDescriptorProto& file : files.file())
      pool_.BuildFile(file);
  }

 private:
  using Reactor = grpc::ServerBidiReactor<api::ServerReflectionRequest,
                                          api::ServerReflectionResponse>;

  class Exchange final : public Reactor {
   public:
    explicit Exchange(const ReflectionService& service) : service_(service) {
      StartRead(&request_);
    }
    void OnReadDone(bool ok) override {
      ok ? StartWrite(&(response_ = service_.Answer(request_)))
         : Finish(grpc::Status::OK);
    }
    void OnWriteDone(bool ok) override {
      ok ? StartRead(&request_) : Finish(grpc::Status::CANCELLED);
    }
    void OnDone() override { delete this; }

   private:
    const ReflectionService& service_;
    api::ServerReflectionRequest request_;
    api::ServerReflectionResponse response_;
  };

  Reactor* ServerReflectionInfo(grpc::CallbackServerContext*) override {
    return new Exchange(*this);
  }

  api::ServerReflectionResponse Answer(
      const api::ServerReflectionRequest& request) const {
    api::ServerReflectionResponse response;
    *response.mutable_original_request() = request;
    const google::protobuf::FileDescriptor* file =
        request.has_file_by_filename()
            ? pool_.FindFileByName(request.file_by_filename())
            : pool_.FindFileContainingSymbol(request.file_containing_symbol());
    if (request.has_list_services()) {
      for (const std::string& name : services_)
        response.mutable_list_services_response()->add_service()->set_name(
            name);
    } else if (request.has_all_extension_numbers_of_type()) {
      response.mutable_all_extension_numbers_response()->set_base_type_name(
          request.all_extension_numbers_of_type());
    } else if (file != nullptr) {
      AddWithImports(*file, *response.mutable_file_descriptor_response());
    } else {
      response.mutable_error_response()->set_error_code(
          grpc::StatusCode::NOT_FOUND);
      response.mutable_error_response()->set_error_message(
          "no such file or symbol");
    }
    return response;
  }

  static void AddWithImports(const google::protobuf::FileDescriptor& root,
                             api::FileDescriptorResponse& response) {
    std::vector<const google::protobuf::FileDescriptor*> files = {&root};
    for (size_t i = 0; i < files.size(); ++i) {
      google::protobuf::FileDescriptorProto proto;
      files[i]->CopyTo(&proto);
      files[i]->CopyJsonNameTo(&proto);
      files[i]->CopySourceCodeInfoTo(&proto);
      response.add_file_descriptor_proto(proto.SerializeAsString());
      for (int d = 0; d < files[i]->dependency_count(); ++d) {
        if (std::find(files.begin(), files.end(), files[i]->dependency(d)) ==
            files.end())
          files.push_back(files[i]->dependency(d));
      }
    }
  }

  std::vector<std::string> services_;
  google::protobuf::DescriptorPool pool_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeReflectionService(
    std::vector<std::string> services) {
  return std::make_unique<ReflectionService>(std::move(services));
}

}  // namespace muster
