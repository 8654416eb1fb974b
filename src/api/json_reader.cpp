#include "api/json_reader.h"

#include <format>
#include <nlohmann/json.hpp>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/error.h"

namespace reprise::api {
namespace {

/// Copying a value recurses.
constexpr size_t kMaxDepth = 256;

/// A value takes tens of times its spelling. This has room for a prompt of a million token ids.
constexpr size_t kMaxValues = 1'100'000;

/// The library's own builder searches an ordered object for each new key, and copies its members as it grows.
/// This one makes each container once, when all its members are known.
class Builder final : public Json::json_sax_t {
public:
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
        throw Error(Fault::invalid,
                    std::format("the body is not valid JSON: {}",
                                reason.substr(0, std::min(reason.find("; last read"), 200UZ))));
    }

private:
    /// The parser's buffer, unless most of that is room to spare.
    static std::string kept(std::string& buffer) {
        return buffer.size() >= buffer.capacity() / 2 ? std::move(buffer) : buffer;
    }

    void count() {
        if (++count_ > kMaxValues)
            throw Error(Fault::invalid,
                        std::format("the body's JSON has more than {} values: send less", kMaxValues));
    }

    bool add(Json value) {
        count();
        values_.push_back(std::move(value));
        return true;
    }

    bool open() {
        if (starts_.size() == kMaxDepth)
            throw Error(Fault::invalid,
                        std::format("the body's JSON is nested more than {} deep", kMaxDepth));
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
};

}  // namespace

Json read_json(std::string_view body) {
    Builder builder;
    Json::sax_parse(body, &builder);
    return std::move(builder).take();
}

}  // namespace reprise::api
