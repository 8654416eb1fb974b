#include "cache/remote/aws_credentials.h"

#include <aws/common/date_time.h>
#include <aws/common/json.h>
#include <fmt/format.h>

#include <memory>
#include <utility>

#include "base/env_var.h"
#include "base/os/env.h"
#include "base/os/machine.h"
#include "cache/remote/aws_profile.h"
#include "cache/remote/bucket.h"

namespace reprise::remote {
namespace {

constexpr std::chrono::minutes kRenewAhead{5};
constexpr std::chrono::seconds kProcessTimeout{30};

/// A process may take a core for a second, and health checks meet a refusal twice a second.
constexpr std::chrono::seconds kProcessInterval{5};

/// `source` says where they come from.
AwsCredentials validated(AwsCredentials credentials, std::string_view source) {
    if (credentials.key_id.empty() != credentials.secret.empty())
        throw Error(ErrorKind::invalid, fmt::format("needs both an access key and its secret in {}", source));
    // These go into headers.
    if ((credentials.key_id + credentials.token).find_first_of(" \r\n") != std::string::npos)
        throw Error(ErrorKind::invalid, fmt::format("needs keys with no space or line break in {}", source));
    return credentials;
}

/// Errors show neither the command nor its output, since both may hold secrets.
AwsCredentials run_credential_process(const std::string& command) {
    const ProcessResult result = Env::system().run({.program = "/bin/sh",
                                                    .arguments = {"-c", command},
                                                    .timeout = kProcessTimeout,
                                                    .max_output_bytes = kMiB,
                                                    .max_memory_bytes = UINT64_MAX});
    const std::unique_ptr<aws_json_value, void (*)(aws_json_value*)> output(
        aws_json_value_new_from_string(aws_library(), aws_byte_cursor_from_c_str(result.output.c_str())),
        aws_json_value_destroy);
    const auto field = [&](const char* name) {
        const aws_json_value* value =
            output ? aws_json_value_get_from_object_c_str(output.get(), name) : nullptr;
        aws_byte_cursor text{};
        if (value == nullptr || aws_json_value_get_string(value, &text) != 0) return std::string();
        return std::string(reinterpret_cast<const char*>(text.ptr), text.len);
    };
    AwsCredentials credentials{field("AccessKeyId"), field("SecretAccessKey"), field("SessionToken")};
    if (result.status != ProcessResult::Status::succeeded || credentials.key_id.empty()) {
        throw Error(ErrorKind::invalid,
                    "got no keys from the profile's credential_process: run its command to see why");
    }
    const std::string expiration = field("Expiration");
    const aws_byte_cursor text = aws_byte_cursor_from_c_str(expiration.c_str());
    if (aws_date_time time{}; aws_date_time_init_from_str_cursor(&time, &text, AWS_DATE_FORMAT_ISO_8601) == 0)
        credentials.expiry = std::chrono::system_clock::from_time_t(time.timestamp);
    return validated(std::move(credentials), "the output of credential_process");
}

AwsCredentials keys_of(const AwsProfile& profile) {
    for (const char* key : {"role_arn", "sso_session", "sso_start_url", "login_session"}) {
        if (!profile.setting(key)) continue;
        throw Error(ErrorKind::invalid,
                    fmt::format("cannot follow a profile's {}: use another profile that has "
                                "`credential_process = aws configure export-credentials --profile {}`",
                                key, profile.name()));
    }
    return validated({.key_id = profile.setting("aws_access_key_id").value_or(""),
                      .secret = profile.setting("aws_secret_access_key").value_or(""),
                      .token = profile.setting("aws_session_token").value_or("")},
                     "the AWS profile");
}

}  // namespace

AwsCredentialSource::AwsCredentialSource() {
    AwsCredentials given = validated({.key_id = env_var({"AWS_ACCESS_KEY_ID"}).value_or(""),
                                      .secret = env_var({"AWS_SECRET_ACCESS_KEY"}).value_or(""),
                                      .token = env_var({"AWS_SESSION_TOKEN"}).value_or("")},
                                     "the AWS_ variables");
    is_from_environment_ = !given.key_id.empty();
    if (is_from_environment_) cached_ = std::move(given);
}

AwsCredentials AwsCredentialSource::current() {
    std::optional<AwsCredentials> known = cached();
    if (!known) {
        const std::scoped_lock lock(reloading_);
        if (!cached()) reload();
        known = cached();
        if (!known) throw RemoteError(RemoteError::Cause::outage, failure_);
    } else if (known->expiry && *known->expiry - kRenewAhead < Env::system().wall_time()) {
        // The old ones still work, so other threads need not wait, and a failure does not matter yet.
        if (const std::unique_lock lock(reloading_, std::try_to_lock); lock) reload();
        known = cached();
    }
    return std::move(known).value_or(AwsCredentials());
}

bool AwsCredentialSource::renew(const AwsCredentials& refused) {
    if (is_from_environment_) return false;
    const std::scoped_lock lock(reloading_);
    if (cached() == refused) reload();
    if (cached() != refused) return true;
    if (!failure_.empty()) throw RemoteError(RemoteError::Cause::outage, failure_);
    return false;
}

std::optional<AwsCredentials> AwsCredentialSource::cached() {
    const std::scoped_lock lock(mutex_);
    return cached_;
}

/// Needs `reloading_`. After a failure, the old credentials stay.
void AwsCredentialSource::reload() {
    if (Clock::now() < next_run_) return;
    bool is_rate_limited = false;
    try {
        const AwsProfile profile;
        AwsCredentials read = keys_of(profile);
        if (const auto command = profile.setting("credential_process"); command && read.key_id.empty()) {
            is_rate_limited =
                cached() || !failure_.empty();  // What the first run gives may be stale already.
            read = run_credential_process(*command);
        }
        failure_.clear();
        const std::scoped_lock lock(mutex_);
        cached_ = std::move(read);
    } catch (const Error& error) {
        failure_ = fmt::format("Reprise {}", error.what());
    }
    if (is_rate_limited) next_run_ = Clock::now() + kProcessInterval;
}

}  // namespace reprise::remote
