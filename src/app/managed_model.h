#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "app/request_log.h"
#include "cli/flags/options.h"
#include "app/loaded_model.h"
#include "app/document_prefixes.h"
#include "app/model_manager.h"

namespace reprise::cli {

/// The model of `serve`. It sleeps by leaving its state on the disk and going altogether, which frees a GPU
/// too. Where state lives only in RAM, the exact engine stays and gives only its weights back.
/// Either way it wakes from the files that it holds open, and only if they have the same bytes.
class ServedModel final : public server::Loader {
public:
    /// `documents` must outlive this.
    ServedModel(Options options, documents::DocumentStore& documents);

    const server::Backend& load() override;
    void unload() override;

private:
    struct Parts {
        Parts(const Options& options, ModelFiles& files, documents::DocumentStore& documents,
              disk::RequestLog& request_log);

        LoadedModel loaded;
        server::DocumentPrefixes prefixes;
        server::Backend backend;
        std::shared_ptr<void> watch;  ///< On the documents, for those that are deleted or replaced.
    };

    const Parts& load_parts();
    void introduce(const Parts& parts);

    Options options_;
    documents::DocumentStore& documents_;
    disk::RequestLog request_log_;
    ModelFiles files_;
    std::optional<Parts> parts_;
    bool was_loaded_ = false;
    bool sleeps_lightly_ = false;
    bool has_released_weights_ = false;
    std::map<std::string, scheduler::LoraScales> scales_;  ///< Each tenant's, as they were before the sleep.
};

}  // namespace reprise::cli
