#include "extractor/office/package.h"

#include <fmt/format.h>
#include <zip.h>

#include <filesystem>
#include <new>
#include <utility>

#include "formats/extraction.h"

namespace reprise::extractor {
namespace {

/// About three million cells of a sheet.
constexpr size_t kMaxUnpackedBytes = 128 * kMiB;

/// Nothing if the name has no prefix, or declares one.
std::optional<std::string> local_name(std::string_view name) {
    const size_t colon = name.find(':');
    if (colon == std::string_view::npos || name.starts_with("xmlns:")) return std::nullopt;
    return std::string(name.substr(colon + 1));
}

bool drop_prefixes(Node node) {
    if (const auto name = local_name(node.name())) node.set_name(name->c_str());
    for (pugi::xml_attribute item = node.first_attribute(); !item.empty(); item = item.next_attribute()) {
        const auto name = local_name(item.name());
        if (!name) continue;
        node.remove_attribute(
            name->c_str());  // A slide has `id` beside `r:id`, which is the one that matters.
        item.set_name(name->c_str());
    }
    return false;
}

/// Entities are not expanded, and nothing outside the package is read.
std::unique_ptr<pugi::xml_document> load_xml(Package& package, const std::string& name) {
    auto tree = std::make_unique<pugi::xml_document>();
    const std::optional<std::string> xml = package.unpack(name);
    if (!xml) return tree;
    const pugi::xml_parse_result result =
        tree->load_buffer(xml->data(), xml->size(), pugi::parse_default | pugi::parse_ws_pcdata);
    if (result.status == pugi::status_out_of_memory) throw std::bad_alloc();
    require_sound(result.status == pugi::status_ok);
    tree->find_node(drop_prefixes);  // It visits every node, and does not recurse.
    return tree;
}

}  // namespace

void require_sound(bool holds) {
    if (!holds)
        formats::refuse(
            "is an office file or ZIP archive that is damaged, cut short or encrypted: save it again");
}

bool is_on(Node toggle) {
    const std::string_view value = attribute(toggle, "val");
    return !toggle.empty() && value != "0" && value != "false" && value != "off";
}

Package::Package(std::string_view bytes) : archive_(nullptr, zip_discard) {
    zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), /*freep=*/0, nullptr);
    require_sound(source != nullptr);
    archive_.reset(zip_open_from_source(source, ZIP_RDONLY, nullptr));
    if (!archive_) zip_source_free(source);
    require_sound(archive_ != nullptr);
}

std::vector<std::string> Package::names() const {
    std::vector<std::string> names;
    for (zip_uint64_t i = 0; const char* name = zip_get_name(archive_.get(), i, 0); ++i)
        names.emplace_back(name);
    return names;
}

std::optional<std::string> Package::unpack(const std::string& name) {
    zip_stat_t info;
    // Only the search that heeds case has an index.
    if (name.empty() || (zip_stat(archive_.get(), name.c_str(), 0, &info) != 0 &&
                         zip_stat(archive_.get(), name.c_str(), ZIP_FL_NOCASE, &info) != 0))
        return std::nullopt;
    if (info.size > kMaxUnpackedBytes - unpacked_bytes_)
        formats::refuse(
            fmt::format("unpacks to more than {} MiB: give a part of it", kMaxUnpackedBytes / kMiB));
    unpacked_bytes_ += info.size;
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(
        zip_fopen_index(archive_.get(), info.index, 0), zip_fclose);
    require_sound(file != nullptr);
    // Reading past the end verifies the CRC and the declared size.
    std::string content(info.size, '\0');
    char beyond = 0;
    // NOLINTNEXTLINE(clang-analyzer-nullability.NullablePassedToNonnull): require_sound() has checked it.
    require_sound(zip_fread(file.get(), content.data(), content.size()) == std::ssize(content) &&
                  zip_fread(file.get(), &beyond, 1) == 0);
    return content;
}

Part::Part(Package& package, const std::string& name) : package_(&package), tree_(load_xml(package, name)) {
    if (root().empty() && name != "/") return;
    const std::filesystem::path path = std::filesystem::path("/") / name;
    const auto name_of = [&](const std::string& relative) {
        return (path.parent_path() / relative).lexically_normal().relative_path().native();
    };
    const auto links = load_xml(package, name_of(fmt::format("_rels/{}.rels", path.filename().native())));
    for (const Node link : links->document_element().children("Relationship")) {
        relationships_[link.attribute("Id").value()] = {.type = link.attribute("Type").value(),
                                                        .target = name_of(link.attribute("Target").value())};
    }
}

Part Part::main_of(Package& package) {
    Part main = Part(package, "/").related("/officeDocument");
    for (const char* usual : {"word/document.xml", "xl/workbook.xml", "ppt/presentation.xml"}) {
        if (main.root().empty()) main = Part(package, usual);
    }
    return main;
}

std::string Part::target(std::string_view id) const {
    const auto found = relationships_.find(id);
    return found == relationships_.end() ? "" : found->second.target;
}

Part Part::related(std::string_view type) const {
    for (const auto& [id, relationship] : relationships_) {
        if (relationship.type.ends_with(type)) return {*package_, relationship.target};
    }
    return {*package_, ""};
}

}  // namespace reprise::extractor
