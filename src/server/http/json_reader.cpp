#include "server/http/json.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <ranges>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/os/machine.h"
#include "base/utf8.h"
#include "chat/json_escapes.h"

namespace reprise::server {
namespace {

/// The depth is limited because copying a value recurses.
constexpr size_t kMaxDepth = 256;

/// A parsed value takes tens of times the memory of its text. This allows a prompt of a million token ids.
constexpr size_t kMaxValues = 1'100'000;

/// A body is held several times over as it is read, so a large one leaves room for fewer values.
constexpr size_t kLargeBodyBytes = 16 * kMiB;
constexpr size_t kMaxValuesOfLargeBody = 200'000;

/// nlohmann's lexer buffers all that it has read since the last string or number began, and quotes it in an
/// error at up to 30 times the size. So we never give it more than this at once.
constexpr size_t kMaxLexedBytes = 2 * kMiB;
constexpr size_t kStringPartBytes = 64 * 1024UZ;

/// The end of the byte or escape sequence that starts at `at` in a string. A surrogate pair counts as one
/// escape.
size_t after_unit(std::string_view text, size_t at) {
    if (text[at] != '\\') return at + 1;
    const std::string_view escape = text.substr(at, 4);
    if (!escape.starts_with("\\u")) return std::min(at + 2, text.size());
    const bool is_pair = escape.size() == 4 && (escape[2] == 'd' || escape[2] == 'D') &&
                         std::string_view("89abAB").contains(escape[3]);
    return std::min(at + (is_pair ? 12 : 6), text.size());
}

/// Decodes the text between a string's quotes, a part at a time.
std::string parse_in_parts(std::string_view spelling) {
    std::string content;
    content.reserve(spelling.size());
    while (!spelling.empty()) {
        size_t size = 0;
        while (size < std::min(spelling.size(), kStringPartBytes)) size = after_unit(spelling, size);
        if (size < spelling.size()) size -= utf8::unfinished_tail(spelling.substr(0, size));
        content += read_json('"' + std::string(spelling.substr(0, size)) + '"').get_ref<const std::string&>();
        spelling.remove_prefix(size);
    }
    return content;
}

/// A copy of a body in which the strings that are too long for the lexer have been emptied.
struct ShortenedBody {
    std::vector<std::string_view> parts;
    std::map<size_t, std::string> long_strings;  ///< The key is the number of strings and keys before each.
};

ShortenedBody abridge(std::string_view body) {
    if (body.size() <= kMaxLexedBytes) return {.parts = {body}};
    ShortenedBody abridged;
    size_t part_begin = 0;
    size_t lexed_from = 0;
    for (size_t at = 0, strings = 0; at < body.size(); ++at) {
        if (at - lexed_from > kMaxLexedBytes) {
            throw Error(ErrorKind::invalid,
                        fmt::format("the body's JSON goes on for more than {} MiB without a new "
                                    "string or number: send less",
                                    kMaxLexedBytes / kMiB));
        }
        const bool is_digit = body[at] >= '0' && body[at] <= '9';
        if (is_digit && at > 0 && std::string_view(",:[- \t\r\n").contains(body[at - 1])) lexed_from = at;
        if (body[at] != '"') continue;
        const size_t begin = ++at;
        while (at < body.size() && body[at] != '"') at += body[at] == '\\' ? 2 : 1;
        lexed_from = at = std::min(at, body.size());
        if (at - begin > kMaxLexedBytes) {
            abridged.long_strings[strings] = parse_in_parts(body.substr(begin, at - begin));
            abridged.parts.push_back(body.substr(part_begin, begin - part_begin));
            part_begin = at;
        }
        ++strings;
    }
    abridged.parts.push_back(body.substr(part_begin));
    return abridged;
}

/// nlohmann's own builder searches an ordered object for each new key, and copies its members as it grows.
/// This one builds each container once, when all its members are known.
class Builder final : public Json::json_sax_t {
public:
    Builder(size_t max_values, std::map<size_t, std::string> long_strings)
        : max_values_(max_values), long_strings_(std::move(long_strings)) {}

    Json take() && { return std::move(values_.front()); }

    bool null() override { return add(nullptr); }
    bool boolean(bool value) override { return add(value); }
    bool number_integer(int64_t value) override { return add(value); }
    bool number_unsigned(uint64_t value) override { return add(value); }
    bool number_float(double value, const std::string& /*digits*/) override { return add(value); }
    bool string(std::string& value) override { return add(kept(value)); }
    bool binary(binary_t& /*value*/) override { return false; }
    bool start_array(size_t /*size*/) override { return open(); }
    bool start_object(size_t /*size*/) override { return open(); }

    bool key(std::string& name) override {
        count();
        keys_.push_back(kept(name));
        return true;
    }

    bool end_array() override {
        const auto first = values_.begin() + static_cast<ptrdiff_t>(starts_.back());
        return close(Json::array_t(std::make_move_iterator(first), std::make_move_iterator(values_.end())));
    }

    /// A key that comes again keeps its place, and takes the later value.
    bool end_object() override {
        const size_t size = values_.size() - starts_.back();
        Json::object_t object;
        Json::object_t::Container& members = object;
        members.reserve(size);
        std::unordered_map<std::string_view, size_t> places;
        for (size_t i = 0; i < size; ++i) {
            std::string& name = keys_[keys_.size() - size + i];
            Json& value = values_[starts_.back() + i];
            if (const auto known = places.find(name); known != places.end()) {
                members[known->second].second = std::move(value);
            } else {
                members.emplace_back(std::move(name), std::move(value));
                places.emplace(members.back().first, members.size() - 1);
            }
        }
        keys_.resize(keys_.size() - size);
        return close(std::move(object));
    }

    /// The parser's message, less its code and the input that it quotes, which may be megabytes long.
    bool parse_error(size_t /*position*/, const std::string& /*token*/,
                     const Json::exception& failure) override {
        std::string_view reason = failure.what();
        reason.remove_prefix(reason.find("] ") + 2);
        throw Error(ErrorKind::invalid,
                    fmt::format("the body is not valid JSON: {}",
                                reason.substr(0, std::min(reason.find("; last read"), 200UZ))));
    }

private:
    /// Takes the next string or key from the parser's buffer: by moving it, or by copying if most of its
    /// capacity is unused.
    std::string kept(std::string& buffer) {
        if (const auto long_one = long_strings_.find(strings_++); long_one != long_strings_.end())
            return std::move(long_one->second);
        return buffer.size() >= buffer.capacity() / 2 ? std::move(buffer) : buffer;
    }

    void count() {
        if (++count_ > max_values_)
            throw Error(ErrorKind::invalid,
                        fmt::format("the body's JSON has more than {} values: send less", max_values_));
    }

    bool add(Json value) {
        count();
        values_.push_back(std::move(value));
        return true;
    }

    bool open() {
        if (starts_.size() == kMaxDepth)
            throw Error(ErrorKind::invalid,
                        fmt::format("the body's JSON is nested more than {} deep", kMaxDepth));
        starts_.push_back(values_.size());
        return true;
    }

    bool close(Json container) {
        values_.resize(starts_.back());
        starts_.pop_back();
        return add(std::move(container));
    }

    // The members of all open containers, and where those of each begin.
    std::vector<Json> values_;
    std::vector<std::string> keys_;
    std::vector<size_t> starts_;
    size_t count_ = 0;
    size_t max_values_;

    std::map<size_t, std::string> long_strings_;
    size_t strings_ = 0;
};

bool has_answer(const Json& body) {
    const auto list = body.find(body.contains("messages") ? "messages" : "input");
    return body.contains("previous_response_id") ||
           (list != body.end() && list->is_array() && std::ranges::any_of(*list, [](const Json& message) {
                const auto role = message.find("role");
                return role == message.end() || *role == "assistant" || *role == "tool";
            }));
}

}  // namespace

Json parse_chat_body(std::string_view body) {
    if (!utf8::is_valid(body)) {
        Json repaired = parse_body(utf8::repair(body));
        if (has_answer(repaired)) return repaired;
    }
    return parse_body(body);
}

Json read_json(std::string_view body) {
    const std::optional<std::string> repaired = chat::without_lone_surrogates(body);
    auto [parts, long_strings] = abridge(repaired ? std::string_view(*repaired) : body);
    Builder builder(body.size() > kLargeBodyBytes ? kMaxValuesOfLargeBody : kMaxValues,
                    std::move(long_strings));
    auto text = parts | std::views::join;
    Json::sax_parse(text.begin(), text.end(), &builder);
    return std::move(builder).take();
}

}  // namespace reprise::server
