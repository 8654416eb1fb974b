#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "extractor/xml.h"

struct zip;

namespace reprise::extractor {

/// Throws an `invalid` Error that calls the file damaged, unless `holds`.
void require_sound(bool holds);

/// Whether a switch of Office Open XML, such as `<strike/>`, is there and not set to off.
bool is_on(Node toggle);

/// A ZIP archive, which limits how much is unpacked from it in all.
class Package {
public:
    /// `bytes` must outlive this.
    explicit Package(std::string_view bytes);

    [[nodiscard]] std::vector<std::string> names() const;

    /// Nothing if there is no such file.
    std::optional<std::string> unpack(const std::string& name);

private:
    std::unique_ptr<zip, void (*)(zip*)> archive_;
    size_t unpacked_bytes_ = 0;
};

/// An XML file of a package. Programs differ in the prefixes that they give to namespaces, so the names of
/// its elements and attributes have none.
class Part {
public:
    /// Its root is empty if there is no such file. `package` must outlive this.
    Part(Package& package, const std::string& name);

    /// The document, workbook or presentation of an Office Open XML file.
    static Part main_of(Package& package);

    [[nodiscard]] Node root() const { return tree_->document_element(); }
    [[nodiscard]] Package& package() const { return *package_; }

    /// The name of the file that this one refers to by `id`, or an empty string.
    [[nodiscard]] std::string target(std::string_view id) const;

    [[nodiscard]] Part linked(std::string_view id) const { return {*package_, target(id)}; }

    /// The first part that this one is related to by `type`, which is the end of a URI, such as `/styles`.
    [[nodiscard]] Part related(std::string_view type) const;

private:
    struct Relationship {
        std::string type;
        std::string target;
    };

    Package* package_;
    std::unique_ptr<pugi::xml_document> tree_;
    std::map<std::string, Relationship, std::less<>> relationships_;  ///< By id.
};

}  // namespace reprise::extractor
