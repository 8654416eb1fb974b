#include "cli/flags/api_keys.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <regex>
#include <span>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/printable.h"
#include "base/strings.h"
#include "documents/extract/text.h"

namespace reprise::cli {
namespace {

/// Half of what an HTTP header may hold. It also bounds the recursion of std::regex.
constexpr size_t kMaxKeyBytes = 4096;

constexpr std::string_view kTenantField = "tenant=";

/// Compiles each pattern once, as a file may have thousands of lines.
bool has_shape(const std::string& word, const char* pattern) {
    static std::map<const char*, std::regex> compiled;
    return std::regex_match(word, compiled.try_emplace(pattern, pattern).first->second);
}

/// A shape that shows that a word is not the key itself.
struct KeyMistake {
    const char* pattern;
    const char* description;
};

constexpr auto kMistakesAnywhere = std::to_array<KeyMistake>({
    {R"(["'`].*["'`]|".*|.*"|(“|‘).*)", "has quotation marks around it"},
    {R"(\$(\{.*\}|[A-Z_]+))", "is a variable that was not expanded"},
    {R"([Bb]earer\s.*)", "starts with the scheme `Bearer`"},
});

/// The syntax of other kinds of file. Base64 has `=` only at its end.
constexpr auto kMistakesInFiles = std::to_array<KeyMistake>({
    {R"([A-Za-z_][\w.-]*=[^=].*|[A-Z_]+=)", "looks like an assignment"},
    {R"([A-Za-z_.@-]+:.*|.*:|\[.*\]|\{.*\})", "looks like a label or a heading"},
    {R"(.*,.*|.+;.*)", "looks like a list"},
    {R"(<.*>|null|None|undefined|([A-Z]+_)*API_?KEYS?)", "looks like a placeholder or a heading"},
    {R"((;|//)[\w-]*|[[:punct:]]+)", "looks like punctuation, or a comment that does not start with #"},
});

/// How surely a word is a key, and not a name.
enum class KeyLikeness : uint8_t { none, slight, clear, certain };

struct KeyShape {
    const char* pattern;  ///< For a word in lower case.
    KeyLikeness likeness;
};

/// The first that fits decides.
constexpr auto kKeyShapes = std::to_array<KeyShape>({
    {R"(([a-z]+[-_])?api[-_]?keys?\d*|[\w.+-]+@[\w-]+\.[a-z.]+)",
     KeyLikeness::none},                         // A label or an address.
    {R"(key-[\da-f]{32})", KeyLikeness::clear},  // The tenant of an unnamed key has such a name.
    {R"(sk[-_].+)", KeyLikeness::certain},
    {R"(.*[a-z\d]{20}.*)", KeyLikeness::certain},
    {R"(.*\d[a-z]+\d+[a-z]+\d.*|.*[a-z]\d+[a-z]+\d+[a-z].*)", KeyLikeness::certain},  // Random characters.
    {R"((key|secret|token)[-_].+|.+[-_](key|secret|token)([-_].+)?)", KeyLikeness::clear},
    {R"(secret|.*\d.*)", KeyLikeness::slight},
});

KeyLikeness key_likeness(const std::string& word) {
    for (const auto& [pattern, likeness] : kKeyShapes) {
        if (has_shape(in_lower_case(word), pattern)) return likeness;
    }
    return KeyLikeness::none;
}

/// Whether two words can only be read as a key and then a name.
bool is_key_and_name(const std::string& first, const std::string& second) {
    if (has_shape(second, R"((?!_)[[:punct:]].*|.*=.*)")) return false;
    const KeyLikeness likeness = key_likeness(first);
    return likeness > key_likeness(second) &&
           (likeness > KeyLikeness::slight || first.size() > second.size());
}

void require_visible(const std::string& word) {
    if (word.size() > kMaxKeyBytes)
        throw Error(ErrorKind::invalid, fmt::format("is longer than {} bytes", kMaxKeyBytes));
    if (in_quotes(word).contains("\\u{"))
        throw Error(ErrorKind::invalid, "has a character that cannot be seen, such as a no-break space");
}

void refuse_mistakes(const std::string& key, std::span<const KeyMistake> mistakes) {
    for (const auto& [pattern, description] : mistakes) {
        if (has_shape(key, pattern)) throw Error(ErrorKind::invalid, description);
    }
}

/// Up to a comment.
std::vector<std::string> words_of_key_line(const std::string& line) {
    std::istringstream stream(line);
    std::vector<std::string> words;
    for (std::string word; stream >> word && !word.starts_with('#');) words.push_back(word);
    return words;
}

/// Empty if the line names none. Throws an Error that reads on from "line N" unless its first word is a key.
std::string tenant_of_key_line(std::span<const std::string> words) {
    std::ranges::for_each(words, require_visible);
    if (words.size() > 2) throw Error(ErrorKind::invalid, "has more than two words");
    if (words.size() == 2 && words[1].starts_with(kTenantField) && words[1] != kTenantField)
        return words[1].substr(kTenantField.size());
    refuse_mistakes(words[0], kMistakesAnywhere);
    refuse_mistakes(words[0], kMistakesInFiles);
    if (words.size() == 1) return {};
    if (!is_key_and_name(words[0], words[1]))
        throw Error(ErrorKind::invalid, "has two words that are not clearly a key and then a name");
    return words[1];
}

std::string read_key_file(const std::filesystem::path& path) try {
    return documents::read_text(path);
} catch (const Error& failure) {
    throw Error(ErrorKind::invalid, fmt::format("must be a text file that holds keys: {}", failure.what()));
}

}  // namespace

void add_key_list(server::ApiKeys& keys, std::string_view list, server::Access access) {
    std::error_code absent;
    if (list.find_first_of("./") != std::string_view::npos && std::filesystem::is_regular_file(list, absent))
        throw Error(
            ErrorKind::invalid,
            "must be keys, and not the name of a file: that goes with --api-key-file or --admin-key-file");
    // An unset shell variable must not leave the server open.
    if (list.empty())
        throw Error(ErrorKind::invalid, "must be keys with commas between them, and none empty");
    for (const auto [index, item] : list | std::views::split(',') | std::views::enumerate) {
        constexpr const char* kSpace = " \t\r\n";
        std::string key(std::from_range, item);
        key.erase(key.find_last_not_of(kSpace) + 1).erase(0, key.find_first_not_of(kSpace));
        try {
            if (key.empty()) throw Error(ErrorKind::invalid, "is empty");
            if (key.find_first_of("\r\n") != std::string::npos)
                throw Error(ErrorKind::invalid, "has several lines");
            require_visible(key);
            refuse_mistakes(key, kMistakesAnywhere);
        } catch (const Error& mistake) {
            throw Error(ErrorKind::invalid,
                        fmt::format("must be keys with commas between them, but key {} {}", index + 1,
                                    mistake.what()));
        }
        keys.add(key, /*name=*/{}, access);
    }
}

void add_key_file(server::ApiKeys& keys, const std::filesystem::path& path, server::Access access) {
    std::istringstream text(read_key_file(path));
    bool has_key = false;
    size_t number = 1;
    bool follows_plain_word = false;
    for (std::string line; std::getline(text, line); ++number) {
        const std::vector<std::string> words = words_of_key_line(line);
        if (words.empty()) continue;
        try {
            keys.add(words.front(), tenant_of_key_line(words), access);
            const KeyLikeness likeness = words.size() == 1 ? key_likeness(words.front()) : KeyLikeness::clear;
            if (std::exchange(follows_plain_word, likeness == KeyLikeness::none) &&
                likeness == KeyLikeness::certain)
                throw Error(ErrorKind::invalid,
                            "comes after a lone word that may be its name, and would be a key");
        } catch (const Error& mistake) {
            throw Error(
                ErrorKind::invalid,
                fmt::format("must have KEY or KEY NAME on each line, but line {} {}. Correct it or, if it "
                            "does start with the key, write it as KEY tenant=NAME",
                            number, mistake.what()));
        }
        has_key = true;
    }
    if (!has_key)
        throw Error(ErrorKind::invalid,
                    fmt::format("must be a file that holds keys, not {:?}", path.string()));
}

}  // namespace reprise::cli
