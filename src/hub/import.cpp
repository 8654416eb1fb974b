#include "hub/import.h"

#include <format>

#include "core/file.h"
#include "core/key.h"
#include "hub/checkpoint.h"
#include "hub/gguf_writer.h"
#include "hub/shared_file.h"

namespace reprise::hub {
namespace {

namespace fs = std::filesystem;

/// Raise it when the same checkpoint would give another file, so that old imports are made again.
constexpr uint32_t kImportRevision = 1;

// Not by content, which would mean reading the weights at every start; nor by inode, which a copy of the
// cache or a remount may change.
std::string fingerprint(const Checkpoint& checkpoint) {
    Hasher hasher;
    hasher.value(kImportRevision);
    for (const fs::path& file : checkpoint.files()) {
        const File::Stamp stamp = File::open(file).stamp();
        hasher.text(fs::canonical(file).native()).value(stamp.bytes).value(stamp.modified_ns);
    }
    return to_hex(hasher.finish());
}

/// What is kept beside an import, to say what it was made from and that it is whole.
std::string receipt_for(const fs::path& model, const std::string& source_fingerprint) {
    std::error_code absent;
    return std::format("{} {}\n", source_fingerprint, fs::file_size(model, absent));
}

void write_model(const Plan& plan, const fs::path& model, const Options& options) {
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

}  // namespace

fs::path import_safetensors(const Source& source, std::string_view quant, const fs::path& imports,
                            const Options& options) {
    const Quantization& quantization = Quantization::named(quant);
    const Checkpoint checkpoint(source);
    const std::string name = fs::path(source.name).filename();
    const std::string origin = to_hex(Hasher().text(source.name).finish()).substr(0, 12);
    const fs::path model =
        imports / std::format("{}-{}", name, origin) / std::format("{}-{}.gguf", name, quantization.name);
    const fs::path receipt = model.string() + ".receipt";
    const std::string made_from = fingerprint(checkpoint);
    const auto is_current = [&] { return read_text(receipt) == receipt_for(model, made_from); };
    if (is_current()) return model;

    Plan plan = checkpoint.plan(quantization);
    plan.metadata["general.name"] = name;
    plan.metadata["general.file_type"] = quantization.file_type;
    plan.metadata["general.quantization_version"] = uint32_t{GGML_QNT_VERSION};

    const SharedFile lock(model.string() + ".lock");
    if (is_current()) return model;  // Another process made it while we waited.
    fs::remove(receipt);
    write_model(plan, model, options);
    write_text(receipt, receipt_for(model, made_from));
    return model;
}

}  // namespace reprise::hub
