#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "server/document_prefixes.h"
#include "server/residence.h"
#include "cli/loaded_model.h"
#include "cli/flags/options.h"
#include "cache/disk/request_log.h"

namespace reprise::cli {

/// The model of `serve`. It sleeps by leaving its state on the disk and going altogether, which frees a GPU
/// too. Where state lives only in RAM, the exact engine stays and gives only its weights back.
/// Either way it wakes from the files that it holds open, and only if they have the same bytes.
class ServedModel final : public api::Loader {
public:
    /// `documents` must outlive this.
    ServedModel(Options options, documents::Library& documents);

    const api::Backend& load() override;
    void unload() override;

private:
    struct Parts {
        Parts(const Options& options, ModelFiles& files, documents::Library& documents,
              store::History& history);

        LoadedModel loaded;
        api::DocumentPrefixes prefixes;
        api::Backend backend;
        std::shared_ptr<void> watch;  ///< On the documents, for those that are deleted or replaced.
    };

    const Parts& load_parts();
    void introduce(const Parts& parts);

    Options options_;
    documents::Library& documents_;
    store::History history_;
    ModelFiles files_;
    std::optional<Parts> parts_;
    bool was_loaded_ = false;
    bool sleeps_lightly_ = false;
    bool has_released_weights_ = false;
    std::map<std::string, scheduler::Scales> scales_;  ///< Each tenant's, as they were before the sleep.
};

}  // namespace reprise::cli
