#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "base/error.h"
#include "server/routes.h"

namespace reprise::server {
namespace {

/// The scheduler keeps the figures, so a registry lasts only for one reply.
class Report {
public:
    /// Adds these labels to the figures that follow.
    void label(prometheus::Labels labels) { common_ = std::move(labels); }

    void counter(const std::string& name, const std::string& help, auto value,
                 const prometheus::Labels& labels = {}) {
        prometheus::BuildCounter()
            .Name(name)
            .Help(help)
            .Register(registry_)
            .Add(with_common(labels))
            .Increment(static_cast<double>(value));
    }

    void gauge(const std::string& name, const std::string& help, auto value,
               const prometheus::Labels& labels = {}) {
        prometheus::BuildGauge()
            .Name(name)
            .Help(help)
            .Register(registry_)
            .Add(with_common(labels))
            .Set(static_cast<double>(value));
    }

    void histogram(const std::string& name, const std::string& help, std::span<const double> bounds,
                   std::span<const uint64_t> counts, double sum) {
        prometheus::BuildHistogram()
            .Name(name)
            .Help(help)
            .Register(registry_)
            .Add(common_, std::vector<double>(std::from_range, bounds))
            .ObserveMultiple(std::vector<double>(counts.begin(), counts.end()), sum);
    }

    [[nodiscard]] std::string text() const {
        return prometheus::TextSerializer().Serialize(registry_.Collect());
    }

private:
    [[nodiscard]] prometheus::Labels with_common(prometheus::Labels labels) const {
        labels.insert(common_.begin(), common_.end());
        return labels;
    }

    prometheus::Labels common_;
    prometheus::Registry registry_;
};

double ratio(auto amount, auto per) {
    return per > 0 ? static_cast<double>(amount) / static_cast<double>(per) : 0;
}

void add_llama_server_names(const scheduler::SchedulerStats& stats, Report& report) {
    report.counter("llamacpp:prompt_tokens_total", "Prompt tokens that were computed.",
                   stats.computed_tokens);
    report.counter("llamacpp:prompt_tokens_cached_total", "Prompt tokens that were reused.",
                   std::ranges::fold_left(stats.reused_tokens, uint64_t{0}, std::plus()));
    report.counter("llamacpp:prompt_seconds_total", "Time that requests spent on their prompts.",
                   stats.prompt_seconds);
    report.counter("llamacpp:tokens_predicted_total", "Generated tokens.", stats.generated_tokens);
    report.counter("llamacpp:tokens_predicted_seconds_total", "Time that requests spent generating.",
                   stats.generate_seconds);
    report.counter("llamacpp:spec_decode_num_drafts_total", "Drafts that were verified.", stats.proposals);
    report.counter("llamacpp:spec_decode_num_draft_tokens_total", "Draft tokens that were proposed.",
                   stats.draft_tokens);
    report.counter("llamacpp:spec_decode_num_accepted_tokens_total", "Draft tokens that were accepted.",
                   stats.accepted_tokens);
    report.counter("llamacpp:n_decode_total", "Batches that were run.", stats.batches);
    report.counter("llamacpp:n_tokens_max", "The longest sequence so far.", stats.longest_sequence);
    report.gauge("llamacpp:prompt_tokens_seconds", "Mean prompt tokens a second.",
                 ratio(stats.computed_tokens, stats.prompt_seconds));
    // A request's first token comes from its prefill, so it takes none of the decode time.
    const uint64_t answers = std::ranges::fold_left(stats.first_token_counts, uint64_t{0}, std::plus());
    report.gauge("llamacpp:predicted_tokens_seconds", "Mean generated tokens a second.",
                 ratio(stats.generated_tokens - answers, stats.generate_seconds));
    report.gauge("llamacpp:requests_processing", "Requests that have a slot.", stats.active);
    report.gauge("llamacpp:requests_deferred", "Requests in the queue.", stats.waiting);
    report.gauge("llamacpp:n_busy_slots_per_decode", "Mean requests in a batch.",
                 ratio(stats.batch_requests, stats.batches));
}

void add_own_names(const scheduler::SchedulerStats& stats, size_t context, Report& report) {
    for (const auto source :
         {scheduler::CacheTier::ram, scheduler::CacheTier::disk, scheduler::CacheTier::remote}) {
        report.counter("reprise_reused_tokens_total",
                       "Prompt tokens that were reused, by the slowest tier that had some.",
                       stats.reused_tokens.at(std::to_underlying(source)),
                       {{"tier", std::string(name(source))}});
        if (source == scheduler::CacheTier::remote) continue;
        report.gauge("reprise_cache_bytes", "What a tier holds.",
                     source == scheduler::CacheTier::ram ? stats.ram_bytes : stats.disk_bytes,
                     {{"tier", std::string(name(source))}});
    }
    for (size_t reason = 0; reason < cache::kMissReasons; ++reason) {
        report.counter("reprise_requests_total", "Requests, by the reason for their hit or miss.",
                       stats.requests.at(reason),
                       {{"reason", std::string(name(static_cast<cache::MissReason>(reason)))}});
    }
    report.counter("reprise_preemptions_total", "Times that a request was sent back to the queue for room.",
                   stats.preemptions);
    report.counter("reprise_state_uploaded_bytes_total",
                   "State copied from the cache to the llama.cpp engine.", stats.uploaded_bytes);
    report.counter("reprise_state_downloaded_bytes_total",
                   "State copied from the llama.cpp engine to the cache.", stats.downloaded_bytes);
    report.gauge("reprise_idle_prefills", "Answers that wait to be prefilled for the prefix grid.",
                 stats.idle_prefills);
    report.counter("reprise_image_encodes_total", "Runs of the image encoder: one for each tile.",
                   stats.image_encodes);
    report.counter("reprise_image_encode_seconds_total", "Time spent encoding images.", stats.image_seconds);
    report.gauge("reprise_kv_bytes", "KV pages in memory, in use or idle.", stats.page_bytes);
    report.gauge("reprise_kv_tokens", "Tokens that active requests hold.", stats.context_used);
    report.gauge("reprise_kv_tokens_limit", "The most tokens that active requests may hold.", context);
    report.gauge("reprise_queue_length", "Requests in the queue.", stats.waiting);
    report.histogram("reprise_first_token_seconds", "From a request's arrival to its first token.",
                     scheduler::SchedulerStats::kFirstTokenBounds, stats.first_token_counts,
                     stats.first_token_seconds);
}

void add_model(const app::ModelStatus& model, Report& report) {
    add_llama_server_names(model.stats, report);
    add_own_names(model.stats, model.engine.total_context, report);
}

void add_all_models(std::span<const app::ModelListing> models, Report& report) {
    size_t waiters = 0;
    for (const app::ModelListing& model : models) waiters += model.waiters;
    report.gauge("reprise_model_queue_length", "Requests that wait for their model to be loaded.", waiters);
    for (const app::ModelListing& model : models) {
        report.label({{"model", model.entry->name}});
        report.gauge("reprise_model_loaded", "Whether the model is in memory.",
                     model.state == app::ModelState::loaded);
        report.counter("reprise_model_loads_total", "Times that the model was loaded.", model.loads);
        if (model.status) add_model(*model.status, report);
    }
}

}  // namespace

HttpResponse get_metrics(RequestContext& context, const HttpRequest& request) {
    if (!context.features.metrics)
        throw Error(ErrorKind::unsupported, "this server gives no metrics: start it with --metrics");
    Report report;
    HttpResponse response{.content_type = "text/plain; version=0.0.4"};
    const std::string_view name = request.parameter("model");
    if (context.models.serves_many() && name.empty()) {
        add_all_models(context.models.list(), report);
    } else {
        // A scrape loads nothing, so an unloaded model's counters are zero.
        const app::ModelStatus model = context.models.require(name).status.value_or(app::ModelStatus());
        add_model(model, report);
        response.headers["Process-Start-Time-Unix"] = std::to_string(model.loaded_at);
    }
    response.json = report.text();
    return response;
}

}  // namespace reprise::server
