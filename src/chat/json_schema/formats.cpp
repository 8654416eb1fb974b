#include "chat/json_schema/formats.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <string>

namespace reprise::json_schema {
namespace {

std::string date() {
    const std::string year = R"(([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9]))";
    const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
    return fmt::format(
        R"(({0}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))"
        R"(|(\d\d{1}|{1}00)-02-29))",
        year, fourth);
}

std::string duration() {
    const std::string number = R"(\d{1,9})";
    const std::string time = fmt::format("T({0}H({0}M({0}S)?)?|{0}M({0}S)?|{0}S)", number);
    return fmt::format("P(({0}Y({0}M({0}D)?)?|{0}M({0}D)?|{0}D)({1})?|{1}|{0}W)", number, time);
}

/// Eight groups, or at most seven around "::".
std::string ipv6() {
    const std::string group = "[0-9a-fA-F]{1,4}";
    const auto groups = [&](int least, int most) {
        return most == 0 ? ""
                         : fmt::format("({0}(:{0}){{{1},{2}}}){3}", group, std::max(least, 1) - 1, most - 1,
                                       least == 0 ? "?" : "");
    };
    std::string forms = groups(8, 8);
    for (int before = 0; before < 8; ++before)
        forms += fmt::format("|{}::{}", groups(before, before), groups(0, 7 - before));
    return forms;
}

std::string uuid_of_version(int version) {
    return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-[89abAB]{0}{{3}}-{0}{{12}}", "[0-9a-fA-F]", version);
}

std::map<std::string_view, std::string> make_patterns() {
    const std::string base64 = fmt::format("({0}{{4}})*({0}{{2}}==|{0}{{3}}=)?", "[A-Za-z0-9+/]");
    const std::string clock = R"(([01]\d|2[0-3]):[0-5]\d)";
    const std::string time = clock + R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])" + clock + ")";
    const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
    const std::string label = "[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*";
    const std::string host = fmt::format(R"({0}(\.{0})*)", label);
    // Six labels of 41 characters stay within a host name's limit of 253, and need far fewer states than
    // counting to 253.
    const std::string hostname =
        fmt::format(R"((?!.*--){0}(\.{0}){{0,5}})", "[a-zA-Z0-9]([a-zA-Z0-9-]{0,39}[a-zA-Z0-9])?");
    const std::string email = fmt::format(R"([\w%+'-]+(\.[\w%+'-]+)*@{}\.{})", label, host);
    const std::string in_path = R"(([\w.~!$&'()*+,;=:@-]|%[0-9a-fA-F]{2}))";
    const std::string ending = fmt::format(R"((\?({0}|[/?])*)?(#({0}|[/?])*)?)", in_path);
    const std::string path = fmt::format("(/{}*)*", in_path);
    const std::string uri = fmt::format(R"([a-zA-Z][a-zA-Z0-9+.-]*:(//({}(:\d{{1,5}})?)?|/?{}+){}{})", host,
                                        in_path, path, ending);
    const std::string reference =
        fmt::format(R"({}|([\w.~-]+{}|/({}+{})?)?{})", uri, path, in_path, path, ending);
    std::map<std::string_view, std::string> patterns{
        {"date", date()},
        {"time", time},
        {"date-time", date() + "T" + time},
        {"duration", duration()},
        {"uuid", "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"},
        {"email", email},
        {"idn-email", email},
        {"hostname", hostname},
        {"idn-hostname", hostname},
        {"ipv4", fmt::format(R"({0}(\.{0}){{3}})", octet)},
        {"ipv6", ipv6()},
        {"uri", uri},
        {"url", uri},
        {"iri", uri},
        {"uri-reference", reference},
        {"iri-reference", reference},
        {"json-pointer", "(/([^~/]|~[01])*)*"},
        // These are pydantic's and OpenAPI's.
        {"uuid1", uuid_of_version(1)},
        {"uuid3", uuid_of_version(3)},
        {"uuid4", uuid_of_version(4)},
        {"uuid5", uuid_of_version(5)},
        {"uuid7", uuid_of_version(7)},
        {"ipvanyaddress", fmt::format(R"({0}(\.{0}){{3}}|{1})", octet, ipv6())},
        {"base64", base64},
        {"byte", base64},
    };
    for (auto& [name, pattern] : patterns) pattern = fmt::format("^({})$", pattern);
    return patterns;
}

}  // namespace

bool is_any_text(std::string_view format) {
    constexpr auto kFormats =
        std::to_array<std::string_view>({"binary", "password", "path", "file-path", "directory-path"});
    return std::ranges::contains(kFormats, format);
}

std::string_view pattern_of_format(std::string_view format) {
    static const std::map<std::string_view, std::string> patterns = make_patterns();
    const auto found = patterns.find(format);
    return found == patterns.end() ? std::string_view() : found->second;
}

}  // namespace reprise::json_schema
