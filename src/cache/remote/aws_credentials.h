#pragma once

#include <chrono>
#include <mutex>
#include <optional>
#include <string>

namespace reprise::remote {

struct AwsCredentials {
    std::string key_id;  ///< Empty if requests go unsigned.
    std::string secret;
    std::string token;
    std::optional<std::chrono::system_clock::time_point> expiry;

    bool operator==(const AwsCredentials&) const = default;
};

/// The credentials of the AWS_ variables, or else those of the AwsProfile: its keys, or the output of its
/// `credential_process`. A profile is read on first use, shortly before its credentials expire, and when the
/// service refuses them. Any thread may call.
class AwsCredentialSource {
public:
    /// Throws an `invalid` Error, worded as open_bucket()'s, if the variables are wrong.
    AwsCredentialSource();

    /// Throws a RemoteError if there are none yet, and they cannot be read.
    AwsCredentials current();

    /// Call when the service has refused `refused`. Returns whether current() now gives others. Throws a
    /// RemoteError if they cannot be read.
    bool renew(const AwsCredentials& refused);

private:
    std::optional<AwsCredentials> cached();
    void reload();

    bool is_from_environment_ = false;

    std::mutex mutex_;
    std::optional<AwsCredentials> cached_;

    std::mutex reloading_;  ///< Guards the members below, and is held while a process runs.
    std::chrono::steady_clock::time_point next_run_;
    std::string failure_;  ///< Of the last reload.
};

}  // namespace reprise::remote
