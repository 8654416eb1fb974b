#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace reprise::hub {

/// A value in untrusted JSON. It knows its file and path, so that an error names both. A missing field reads
/// as null. Reading a value as the wrong type throws an Error.
class JsonField {
public:
    /// `origin` names the text in messages.
    static JsonField parse(std::string_view text, std::string origin);
    static JsonField read(const std::filesystem::path& path, std::string origin);

    /// Null, as if from a file that is absent.
    JsonField();

    [[nodiscard]] bool is_null() const;
    [[nodiscard]] bool is_text() const;
    [[nodiscard]] bool is_array() const;

    [[nodiscard]] JsonField operator[](std::string_view key) const;

    /// This value, or `other` if it is null.
    [[nodiscard]] JsonField or_else(const JsonField& other) const { return is_null() ? other : *this; }

    [[nodiscard]] std::string text() const;
    [[nodiscard]] uint64_t count() const;
    [[nodiscard]] double number() const;
    [[nodiscard]] bool flag() const;
    [[nodiscard]] std::string json() const;  ///< Of a string, a number or a boolean.

    [[nodiscard]] std::string text_or(std::string_view absent) const;
    [[nodiscard]] double number_or(double absent) const { return is_null() ? absent : number(); }
    [[nodiscard]] bool flag_or(bool absent) const { return is_null() ? absent : flag(); }

    /// The elements of an array, or the fields of an object. Null has none.
    [[nodiscard]] std::vector<JsonField> items() const;
    [[nodiscard]] std::vector<std::pair<std::string, JsonField>> fields() const;

    /// Throws `invalid`: "ORIGIN: FIELD is VALUE, but should be `expected`".
    [[noreturn]] void fail_invalid(std::string_view expected) const;

    /// Throws `unsupported`, for a valid value that the import does not implement. If given, `shown` replaces
    /// the value in the message.
    [[noreturn]] void fail_unsupported(std::string_view supported, std::string_view shown = {}) const;

private:
    struct Document;
    JsonField(std::shared_ptr<const Document> document, const nlohmann::json* value, std::string path);
    [[nodiscard]] JsonField field(std::string_view key, const nlohmann::json* value) const;
    [[nodiscard]] std::string describe(std::string_view shown) const;

    std::shared_ptr<const Document> document_;
    const nlohmann::json* value_;
    std::string path_;
};

/// `text` as a JSON string, which is also safe to show in a one-line message.
std::string quote(std::string_view text);

}  // namespace reprise::hub
