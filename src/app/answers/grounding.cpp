#include "app/answers/grounding.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "app/answers/citations.h"
#include "app/answers/side_questions.h"
#include "app/answers/term_index.h"
#include "app/chat_prompts.h"
#include "base/printable.h"
#include "base/utf8.h"

namespace reprise::app {
namespace {

/// A section is asked beside the best if it scores this share of the best's score.
constexpr double kRivalShare = 0.75;
constexpr size_t kMaxSections = 4;
constexpr size_t kMaxPastedPassages = 5;

// A section that is not cached is prefilled all the same if it costs no more than passages would, or is
// quick.
constexpr size_t kShortPrefillTokens = 1536;
constexpr double kShortPrefillMs = 3000;

constexpr std::string_view kIntroduction = "Answer from the texts above, and name those that you use.";

/// The most that the template and a separator add to a text, besides its name.
constexpr size_t kFrameTokens = 16;

/// Whether the prompt starts with a document of the client's, after which no section's state can be reused.
bool starts_with_document(const chat::Conversation& conversation) {
    const auto is_stored = [](const chat::Part& part) { return !part.document_id.empty(); };
    for (const chat::Message& message : conversation.messages) {
        if (message.role == chat::Role::assistant) break;
        if (std::ranges::any_of(message.parts, is_stored)) return true;
    }
    return !conversation.documents.empty();
}

/// What is pasted of one source.
struct Pasted {
    SourceRef source;
    std::vector<Excerpt> passages;
    std::vector<std::string> side_answers;

    [[nodiscard]] std::string text() const {
        std::vector<Excerpt> sorted = passages;
        std::ranges::sort(sorted, {}, [](const Excerpt& passage) { return passage.range.begin; });
        std::string joined;
        const auto add = [&](std::string_view more) {
            joined.append(joined.empty() ? "" : "\n\n").append(more);
        };
        for (const Excerpt& passage : sorted) add(passage.text());
        for (const std::string& answer : side_answers) add("In short: " + answer);
        return joined;
    }
};

class Grounder {
public:
    Grounder(chat::Conversation& conversation, const GroundingContext& context)
        : conversation_(conversation), context_(context) {}

    Grounding run(const SearchScope& scope) && {
        std::vector<Finding> findings = retrieve(scope, questions_, lookup_, context_.store, context_.tenant);
        if (findings.empty()) return {};
        const SourceRef best = findings.front().passage.source;
        std::erase_if(findings,
                      [&](const Finding& finding) { return is_in_prompt(*finding.passage.source); });
        if (findings.empty())
            return {.method = Grounding::Method::document,
                    .readings = {Grounding::Reading{Excerpt::all_of(best)}}};
        const std::vector<Finding> chosen = best_sections(findings);
        if (is_worth_reading(chosen.front()) && can_lead(chosen.front())) {
            lead_with(chosen.front());
            add_rivals(std::span(chosen).subspan(1));
            result_.method =
                result_.readings.size() > 1 ? Grounding::Method::composed : Grounding::Method::document;
        } else {
            paste_best(findings);
            result_.method = Grounding::Method::passages;
        }
        for (const Pasted& pasted : pasted_)
            add_document({.text = pasted.text(), .name = pasted.source->name}, pasted.source);
        introduce();
        return std::move(result_);
    }

private:
    /// The tokens that sources may take. The rest of the context is left to the answer.
    [[nodiscard]] size_t initial_room() const {
        const size_t context = context_.model.scheduler.properties().context;
        const size_t left =
            context - std::min(context, context_.conversation_tokens + tokens_of(kIntroduction));
        return left - std::min({context_.settings.max_tokens.value_or(context), context / 8, left / 2});
    }

    [[nodiscard]] size_t tokens_of(std::string_view text) const {
        return count_tokens(text, context_.model.model.vocabulary());
    }

    [[nodiscard]] size_t label_tokens(const Source& source) const {
        return tokens_of(escape_controls(source.name)) + kFrameTokens;
    }

    bool take_room(size_t tokens) {
        if (tokens > room_) return false;
        room_ -= tokens;
        return true;
    }

    [[nodiscard]] bool is_in_prompt(const Source& source) const {
        return source.is_stored() &&
               std::ranges::contains(conversation_.documents, source.info.id, &chat::PromptDocument::id);
    }

    /// The best finding of each section that scores nearly as well as the best.
    static std::vector<Finding> best_sections(std::span<const Finding> findings) {
        std::vector<Finding> chosen;
        for (const Finding& finding : findings) {
            if (chosen.size() == kMaxSections || finding.score < kRivalShare * findings.front().score) break;
            const auto holds_it = [&](const Finding& other) {
                return other.whole_section().contains(finding.passage);
            };
            if (std::ranges::none_of(chosen, holds_it)) chosen.push_back(finding);
        }
        return chosen;
    }

    /// It goes by the tenant's cache even if the request has a salt or uses no cache, so that those fields do
    /// not change the answer.
    [[nodiscard]] bool is_worth_reading(const Finding& finding) const {
        if (finding.section.prompt.length <= kShortPrefillTokens) return true;
        const CacheStatus status = lookup_.status_of(finding.section);
        const size_t missing = status.is_cached ? 0 : status.tokens - status.cached_tokens;
        if (missing <= kShortPrefillTokens) return true;
        const std::optional<double> ms_per_token =
            context_.request_log.prefill_ms_per_token(context_.tenant, context_.model.name);
        return ms_per_token && *ms_per_token * static_cast<double>(missing) <= kShortPrefillMs;
    }

    bool can_lead(const Finding& finding) {
        return !starts_with_document(conversation_) &&
               take_room(finding.section.prompt.length + label_tokens(*finding.passage.source));
    }

    void lead_with(const Finding& finding) {
        add_document(as_prefix(finding.whole_section()), finding.passage.source);
        result_.readings.push_back({.excerpt = finding.whole_section()});
    }

    /// Each gives its best passage, and also its own answer if it can be asked.
    void add_rivals(std::span<const Finding> rivals) {
        std::vector<Excerpt> sections;
        for (const Finding& rival : rivals) {
            if (!paste(rival.passage)) continue;
            const bool has_more =
                rival.whole_section().text().size() > rival.passage.text().size() + kFrameTokens;
            const bool is_asked = has_more && is_worth_reading(rival);
            if (is_asked) sections.push_back(rival.whole_section());
            result_.readings.push_back(
                {.excerpt = is_asked ? sections.back() : rival.passage, .is_passage = !is_asked});
        }
        const std::vector<std::string> answers =
            ask_sections(sections, conversation_, context_, result_.usage);
        for (const auto& [section, answer] : std::views::zip(sections, answers))
            add_side_answer(section, answer);
    }

    /// A model answers even from a text that has no answer, so only one that its section supports is used.
    void add_side_answer(const Excerpt& section, const std::string& answer) {
        const std::vector<Citation> support = Citer({&section, 1}, question()).cite(answer);
        if (support.empty() || !take_room(tokens_of(answer) + kFrameTokens)) return;
        pasted_of(section.source).side_answers.push_back(answer);
        for (const Citation& citation : support) paste(citation.quote);
    }

    void paste_best(std::span<const Finding> findings) {
        for (const Finding& finding : findings | std::views::take(kMaxPastedPassages)) {
            const Excerpt passage = pasted_.empty() ? fitting_part(finding.passage) : finding.passage;
            if (paste(passage)) result_.readings.push_back({.excerpt = passage, .is_passage = true});
        }
    }

    /// All of the passage, or the best part of it that there is room for.
    [[nodiscard]] Excerpt fitting_part(const Excerpt& passage) const {
        constexpr size_t kFewestTokens = 16;
        const size_t tokens = tokens_of(passage.text());
        const size_t label = label_tokens(*passage.source);
        if (tokens + label <= room_) return passage;
        if (label + kFewestTokens > room_) {
            const size_t context = context_.model.scheduler.properties().context;
            throw ContextOverflow(std::max(context_.conversation_tokens + label + tokens, context), context);
        }
        std::vector<Excerpt> parts;
        for (const TextRange part :
             cut_sections(passage.text(), context_.model.model.vocabulary(), room_ - label))
            parts.push_back(passage.part(part.of(passage.text())));
        return best_match(parts, question());
    }

    /// False if there is no room for it, or it is pasted already.
    bool paste(const Excerpt& passage) {
        for (const Pasted& pasted : pasted_) {
            if (std::ranges::any_of(pasted.passages,
                                    [&](const Excerpt& other) { return other.contains(passage); }))
                return false;
        }
        if (!take_room(tokens_of(passage.text()) + label_tokens(*passage.source))) return false;
        pasted_of(passage.source).passages.push_back(passage);
        return true;
    }

    Pasted& pasted_of(const SourceRef& source) {
        const auto found = std::ranges::find(pasted_, source, &Pasted::source);
        return found == pasted_.end() ? pasted_.emplace_back(source) : *found;
    }

    void add_document(chat::PromptDocument document, const SourceRef& source) {
        result_.origins[digest_of_text(document.text)] = source;
        conversation_.documents.push_back(std::move(document));
    }

    /// Several texts are each followed by their names, but a single one gets its name only from this.
    void introduce() {
        const std::string text =
            count_documents(conversation_) > 1
                ? std::string(kIntroduction)
                : fmt::format("[End of {}]", escape_controls(conversation_.documents.front().name));
        std::vector<chat::Message>& messages = conversation_.messages;
        messages.insert(messages.begin(), {.role = chat::Role::system, .parts = {{.text = text}}});
    }

    [[nodiscard]] std::string_view question() const {
        return questions_.empty() ? std::string_view() : questions_.front();
    }

    chat::Conversation& conversation_;
    const GroundingContext& context_;
    const DocumentLookup lookup_{context_.model, context_.store, context_.tenant};
    const std::vector<std::string> questions_ = questions_of(conversation_);
    size_t room_ = initial_room();
    std::vector<Pasted> pasted_;
    Grounding result_;
};

}  // namespace

void Grounding::stamp(scheduler::Request& request) const {
    for (scheduler::Request::Document& document : request.documents) {
        for (const auto& [digest, source] : origins) {
            if (document.id.empty() ? document.digest == digest : document.id == source->info.id) {
                stamp_source(document, *source);
                break;
            }
        }
    }
}

Grounding ground(chat::Conversation& conversation, const SearchScope& scope,
                 const GroundingContext& context) {
    return Grounder(conversation, context).run(scope);
}

std::vector<std::string> questions_of(const chat::Conversation& conversation) {
    constexpr size_t kMaxQuestions = 4;
    constexpr size_t kMaxBytes = 4096;  // A long message has its question at one end or the other.
    std::vector<std::string> questions;
    for (const chat::Message& message : conversation.messages | std::views::reverse) {
        if (message.role != chat::Role::user) continue;
        std::string text;
        for (const chat::Part& part : message.parts) {
            if (!part.image && !part.document_name) text.append(text.empty() ? "" : "\n").append(part.text);
        }
        if (text.size() > kMaxBytes)
            text = utf8::repair(text.replace(kMaxBytes / 2, text.size() - kMaxBytes, " "));
        if (!text.empty()) questions.push_back(std::move(text));
        if (questions.size() == kMaxQuestions) break;
    }
    return questions;
}

}  // namespace reprise::app
