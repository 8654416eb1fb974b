#include "cache/remote/aws_profile.h"

#include <aws/common/byte_buf.h>
#include <aws/common/string.h>
#include <aws/sdkutils/aws_profile.h>
#include <fmt/format.h>

#include <fstream>
#include <mutex>
#include <sstream>

#include "base/env_var.h"
#include "base/error.h"

namespace reprise::remote {
namespace {

using AwsString = std::unique_ptr<aws_string, void (*)(aws_string*)>;
using Profiles = std::shared_ptr<aws_profile_collection>;

AwsString to_aws(std::string_view text) {
    return {
        aws_string_new_from_array(aws_library(), reinterpret_cast<const uint8_t*>(text.data()), text.size()),
        aws_string_destroy};
}

std::optional<std::string> from_aws(const aws_string* text) {
    if (text == nullptr || text->len == 0) return std::nullopt;
    return aws_string_c_str(text);
}

/// As in AWS's own tools, a file that cannot be read counts as empty.
Profiles read_profiles(aws_profile_source_type kind) {
    const auto locate = kind == AWS_PST_CONFIG ? aws_get_config_file_path : aws_get_credentials_file_path;
    const std::string path =
        from_aws(AwsString(locate(aws_library(), nullptr), aws_string_destroy).get()).value_or("");
    std::ostringstream content;
    content << std::ifstream(path).rdbuf();
    std::string_view text = content.view();
    if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
    const aws_byte_buf buffer = aws_byte_buf_from_array(text.data(), text.size());
    Profiles profiles(aws_profile_collection_new_from_buffer(aws_library(), &buffer, kind),
                      aws_profile_collection_release);
    if (!profiles || text.contains('\0'))
        throw Error(ErrorKind::invalid, fmt::format("needs {} to be an INI file in UTF-8", path));
    return profiles;
}

const aws_profile* find_section(const Profiles& profiles, aws_profile_section_type type,
                                std::string_view name) {
    return aws_profile_collection_get_section(profiles.get(), type, to_aws(name).get());
}

const aws_profile_property* find_property(const aws_profile* section, std::string_view key) {
    return section == nullptr ? nullptr : aws_profile_get_property(section, to_aws(key).get());
}

}  // namespace

aws_allocator* aws_library() {
    static std::once_flag initialised;
    std::call_once(initialised, aws_sdkutils_library_init, aws_default_allocator());
    return aws_default_allocator();
}

AwsProfile::AwsProfile()
    : name_(env_var({"AWS_PROFILE"}).value_or("default")),
      profiles_(aws_profile_collection_new_from_merge(aws_library(), read_profiles(AWS_PST_CONFIG).get(),
                                                      read_profiles(AWS_PST_CREDENTIALS).get()),
                aws_profile_collection_release) {
    if (!profiles_) throw std::bad_alloc();
    if (name_ != "default" && find_section(profiles_, AWS_PROFILE_SECTION_TYPE_PROFILE, name_) == nullptr) {
        throw Error(ErrorKind::invalid,
                    fmt::format("needs the profile {:?}, which AWS_PROFILE names, in ~/.aws/config or "
                                "~/.aws/credentials",
                                name_));
    }
}

std::optional<std::string> AwsProfile::setting(std::string_view key) const {
    const auto* found = find_property(find_section(profiles_, AWS_PROFILE_SECTION_TYPE_PROFILE, name_), key);
    return found == nullptr ? std::nullopt : from_aws(aws_profile_property_get_value(found));
}

std::optional<std::string> AwsProfile::s3_setting(std::string_view key) const {
    for (const aws_profile* section :
         {find_section(profiles_, AWS_PROFILE_SECTION_TYPE_SERVICES, setting("services").value_or("")),
          find_section(profiles_, AWS_PROFILE_SECTION_TYPE_PROFILE, name_)}) {
        const aws_profile_property* s3 = find_property(section, "s3");
        if (s3 == nullptr) continue;
        if (auto value = from_aws(aws_profile_property_get_sub_property(s3, to_aws(key).get()))) return value;
    }
    return std::nullopt;
}

}  // namespace reprise::remote
