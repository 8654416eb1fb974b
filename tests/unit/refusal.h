#pragma once

#include <gmock/gmock.h>

#include <string>

#include "base/error.h"

namespace reprise {

/// Matches a function that throws an Error of this fault, with `words` in its message.
inline auto is_refused(const std::string& words, ErrorKind fault = ErrorKind::invalid) {
    return testing::Throws<Error>(testing::AllOf(testing::Property(&Error::kind, fault),
                                                 testing::Property(&Error::what, testing::HasSubstr(words))));
}

}  // namespace reprise
