#include "hub/convert/import.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/key.h"
#include "base/os/file.h"
#include "hub/convert/gguf_writer.h"
#include "hub/convert/hf_checkpoint.h"
#include "hub/download/shared_file.h"
#include "model/tokenizer/definition_file.h"

namespace reprise::hub {
namespace {

namespace fs = std::filesystem;

/// Raise it when the same checkpoint would give another GGUF file, so that old imports are made again. Slot
/// files that were saved with the old one then no longer restore.
constexpr uint32_t kImportRevision = 1;

// Hashes paths, sizes and modification times. Hashing the content would mean reading the weights at every
// start, and an inode may change when the cache is copied or remounted.
std::string fingerprint(const HfCheckpoint& checkpoint) {
    Hasher hasher;
    hasher.value(kImportRevision);
    for (const fs::path& file : checkpoint.files()) {
        const File::Stamp stamp = File::open(file).stamp();
        hasher.text(fs::canonical(file).native()).value(stamp.bytes).value(stamp.modified_ns);
    }
    return to_hex(hasher.finish());
}

/// An output file of an import. A receipt next to it records its inputs' fingerprint and its size.
struct ImportedFile {
    fs::path path;
    std::string made_from;

    [[nodiscard]] bool is_current() const { return read_text(receipt_path()) == receipt(); }

    void make_unless_current(const auto& write) const {
        if (is_current()) return;
        fs::remove(receipt_path());
        write();
        write_text(receipt_path(), receipt());
    }

    [[nodiscard]] fs::path receipt_path() const { return path.string() + ".receipt"; }

    [[nodiscard]] std::string receipt() const {
        std::error_code absent;
        return fmt::format("{} {}\n", made_from, fs::file_size(path, absent));
    }
};

void write_model(const GgufPlan& plan, const fs::path& model, const HubOptions& options) {
    const fs::path incomplete = model.string() + ".incomplete";
    SharedFile file(incomplete);
    try {
        file.clear();
        write_gguf(plan, file, options);
        file.publish(model);
    } catch (...) {
        std::error_code ignored;  // The first failure is the one to report.
        fs::remove(incomplete, ignored);
        throw;
    }
}

/// Given an image, SmolVLM's top logprobs move by more than 1 as Q8_0.
const Quantization& default_quantization(bool has_projector) {
    return Quantization::named(has_projector ? "F16" : "");
}

}  // namespace

fs::path import_folder(const fs::path& imports, const std::string& source) {
    const std::string origin = to_hex(Hasher().text(source).finish()).substr(0, 12);
    return imports / fmt::format("{}-{}", fs::path(source).filename().string(), origin);
}

std::vector<Import> imports_in(const fs::path& folder) {
    std::vector<Import> found;
    for (const fs::path& file : Env::system().list(folder)) {
        if (file.extension() != ".gguf" || !fs::exists(ImportedFile{.path = file}.receipt_path())) continue;
        const std::string stem = file.stem();
        found.push_back({.quant = stem.substr(stem.rfind('-') + 1), .file = file});
    }
    std::ranges::sort(found, {}, [](const Import& made) {
        return std::pair(made.quant != default_quantization(imported_projector(made.file).has_value()).name,
                         made.quant);
    });
    return found;
}

fs::path import_safetensors(const ModelSource& source, std::string_view quant, const fs::path& imports,
                            const HubOptions& options) {
    const Quantization& named = Quantization::named(quant);  // A wrong name fails before any download.
    const HfCheckpoint checkpoint(source);
    const Quantization& quantization =
        quant.empty() ? default_quantization(checkpoint.has_projector()) : named;
    const std::string name = fs::path(source.name).filename();
    const fs::path model =
        import_folder(imports, source.name) / fmt::format("{}-{}.gguf", name, quantization.name);
    const ImportedFile gguf{.path = model, .made_from = fingerprint(checkpoint)};
    const ImportedFile definition{
        .path = model.string() + tokenizer::kDefinitionSuffix,
        .made_from = fmt::format("{}-{}", gguf.made_from, tokenizer::kDefinitionRevision)};
    const ImportedFile projector{.path = model.string() + kProjectorSuffix, .made_from = gguf.made_from};
    if (gguf.is_current() && definition.is_current() &&
        (!checkpoint.has_projector() || projector.is_current()))
        return model;

    auto [plan, projector_plan] = checkpoint.plan(quantization);
    ImportedTokenizer imported = checkpoint.tokenizer();
    plan.metadata.merge(imported.metadata);
    plan.metadata["general.name"] = name;
    plan.metadata["general.file_type"] = quantization.file_type;
    plan.metadata["general.quantization_version"] = uint32_t{GGML_QNT_VERSION};

    // Another process may make them while we wait for the lock.
    const SharedFile lock(model.string() + ".lock");
    const auto write = [&](const GgufPlan& planned, const fs::path& to) {
        write_model(planned, to, options);
        if (fingerprint(checkpoint) == gguf.made_from) return;
        throw Error(ErrorKind::unavailable,
                    fmt::format("the files of {} changed while they were imported: try again", source.name));
    };
    if (projector_plan) {
        projector.make_unless_current([&] { write(*projector_plan, projector.path); });
    } else {
        fs::remove(projector.path);  // The source may have held a vision model before.
    }
    gguf.make_unless_current([&] { write(plan, model); });
    definition.make_unless_current(
        [&] { write_text(definition.path, tokenizer::serialize(imported.definition)); });
    return model;
}

}  // namespace reprise::hub
