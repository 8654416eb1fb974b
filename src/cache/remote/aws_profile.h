#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

// NOLINTBEGIN(readability-identifier-naming): the library names them.
struct aws_allocator;
struct aws_profile_collection;
// NOLINTEND(readability-identifier-naming)

namespace reprise::remote {

/// The profile that AWS_PROFILE names, or else "default", as AWS's shared config and credentials files hold
/// it at the time of construction. The default profile may be absent, and then has no settings.
class AwsProfile {
public:
    /// Throws an `invalid` Error, worded as open_bucket()'s, if a file is malformed or lacks a named profile.
    AwsProfile();

    [[nodiscard]] const std::string& name() const { return name_; }

    /// Nothing if the setting is absent or empty.
    [[nodiscard]] std::optional<std::string> setting(std::string_view key) const;

    /// A setting that is nested under `s3 =`, in the profile's `services` section or in the profile itself.
    [[nodiscard]] std::optional<std::string> s3_setting(std::string_view key) const;

private:
    std::string name_;
    std::shared_ptr<aws_profile_collection> profiles_;
};

/// The allocator for calls to AWS's libraries, which the first call initialises.
aws_allocator* aws_library();

}  // namespace reprise::remote
