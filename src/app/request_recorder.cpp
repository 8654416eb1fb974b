#include "app/request_recorder.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/utf8.h"
#include "cache/ram/outline.h"

namespace reprise::app {
namespace {

constexpr size_t kMaxQuotedBytes = PromptDiff::kMaxBytes;

std::string_view without_unfinished_tail(std::string_view text) {
    return text.substr(0, text.size() - utf8::unfinished_tail(text));
}

std::string head_of(std::string_view text) {
    return std::string(
        without_unfinished_tail(utf8::repair(without_unfinished_tail(text)).substr(0, kMaxQuotedBytes)));
}

std::string tail_of(std::string_view text) {
    text.remove_prefix(text.size() - std::min(text.size(), kMaxQuotedBytes));
    const auto is_continuation = [](unsigned char byte) { return (byte & 0xC0U) == 0x80U; };
    while (!text.empty() && is_continuation(text.front())) text.remove_prefix(1);
    return std::string(text);
}

/// The tokens may differ before their texts do, or in the middle of a character, so this compares the texts.
PromptDiff difference_of(TokenSpan prompt, const scheduler::RequestSummary& summary,
                         const model::Vocabulary& vocabulary) {
    const TokenSpan shared = prompt.first(std::min(prompt.size(), summary.matched_tokens));
    const TokenSpan rest = prompt.subspan(shared.size());
    const std::string lead =
        vocabulary.detokenize(shared.last(std::min(shared.size(), cache::kSampleTokens)));
    const std::string sent =
        lead + vocabulary.detokenize(rest.first(std::min(rest.size(), cache::kSampleTokens)));
    const std::string known = lead + vocabulary.detokenize(summary.continuation);
    const auto [in_sent, in_known] = std::ranges::mismatch(sent, known);
    const bool only_tokens_differ = in_sent == sent.end() || in_known == known.end();
    const std::string_view before =
        without_unfinished_tail(only_tokens_differ ? lead : std::string_view(sent.begin(), in_sent));
    return {.before = tail_of(before),
            .sent = head_of(std::string_view(sent).substr(before.size())),
            .known = head_of(std::string_view(known).substr(before.size()))};
}

}  // namespace

RequestRecorder::RequestRecorder(const LoadedModel& model, RequestLog& request_log, std::string tenant,
                                 std::string route)
    : model_(model), request_log_(request_log), tenant_(std::move(tenant)), route_(std::move(route)) {}

std::vector<GenerationResult> RequestRecorder::await(const GenerationRequest& generation,
                                                     std::vector<scheduler::RequestHandle> handles,
                                                     const GenerationObserver& observer) const {
    std::map<size_t, scheduler::RequestSummary> unfinished;
    GenerationObserver recording = observer;
    recording.on_update = [&](size_t index, const GenerationResult& so_far) {
        if (so_far.tokens.empty()) unfinished[index] = so_far.summary;
        if (observer.on_update) observer.on_update(index, so_far);
    };
    recording.on_end = [&](size_t index, const GenerationResult& answer) {
        unfinished.erase(index);
        record(generation.prompts[index / generation.copies], answer.summary, /*is_finished=*/true);
        if (observer.on_end) observer.on_end(index, answer);
    };
    try {
        return await_results(std::move(handles), recording);
    } catch (...) {
        for (const auto& [index, summary] : unfinished)
            record(generation.prompts[index / generation.copies], summary, /*is_finished=*/false);
        throw;
    }
}

GenerationResult RequestRecorder::run(const scheduler::Request& request,
                                      const GenerationObserver& observer) const {
    std::vector<scheduler::RequestHandle> handles;
    handles.push_back(model_.scheduler.submit(request));
    return std::move(await({.prompts = {request}}, std::move(handles), observer).front());
}

void RequestRecorder::record(const scheduler::Request& request, const scheduler::RequestSummary& summary,
                             bool is_finished) const {
    RequestRecord record{
        .arrival = arrival_,
        .model = model_.name,
        .route = route_,
        .is_finished = is_finished,
        .prompt_tokens = std::ssize(request.prompt),
        .reused_tokens = static_cast<int64_t>(summary.cached_tokens),
        .read_tokens = static_cast<int64_t>(summary.computed_tokens),
        .matched_tokens = static_cast<int64_t>(std::max(summary.matched_tokens, summary.cached_tokens)),
        .source = std::string(name(summary.source)),
        .reason = std::string(cache::name(summary.reason)),
        .restore_ms = summary.restore_ms,
        .prompt_ms = summary.prompt_ms};
    // A salt separates people who share a key. All of them can read its log, so it must not quote their
    // prompts.
    if (summary.forks && summary.reason != cache::MissReason::hit && request.salt.empty())
        record.difference = difference_of(request.prompt, summary, model_.model.vocabulary());
    request_log_.add(tenant_, std::move(record));
}

}  // namespace reprise::app
