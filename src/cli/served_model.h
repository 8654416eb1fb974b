#pragma once

#include <memory>
#include <optional>

#include "api/document_prefixes.h"
#include "api/residence.h"
#include "cli/loaded_model.h"
#include "cli/options.h"
#include "store/history.h"

namespace reprise::cli {

/// The model of `serve`. It sleeps by leaving its state on the disk and going altogether, which frees a GPU
/// too. Where state lives only in RAM, the exact engine stays and gives only its weights back.
class ServedModel final : public api::Loader {
public:
    /// `documents` must outlive this.
    ServedModel(Options options, documents::Library& documents);

    const api::Backend& load() override;
    void unload() override;

private:
    struct Parts {
        Parts(const Options& options, documents::Library& documents, store::History& history);

        LoadedModel loaded;
        api::DocumentPrefixes prefixes;
        api::Backend backend;
        std::shared_ptr<void> watch;  ///< On the documents, for those that are deleted or replaced.
    };

    void introduce(const Parts& parts);

    Options options_;
    documents::Library& documents_;
    store::History history_;
    std::optional<Parts> parts_;
    bool was_loaded_ = false;
    bool sleeps_lightly_ = false;
    scheduler::Scales scales_;  ///< Of the adapters, as they were before the sleep.
};

}  // namespace reprise::cli
