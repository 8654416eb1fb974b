#include "chat/reply.h"

#include <algorithm>
#include <span>
#include <utility>

namespace reprise::chat {
namespace {

using Step = ParsedReply::Change::Step;

ParsedReply::Kind kind_of(const tools::Delta& delta) {
    if (delta.kind == tools::Delta::Kind::reasoning) return ParsedReply::Kind::reasoning;
    return delta.kind == tools::Delta::Kind::content ? ParsedReply::Kind::text : ParsedReply::Kind::call;
}

}  // namespace

ParsedReply::ParsedReply(const ReplyOptions& form)
    : format_(form.format),
      earlier_calls_(form.earlier_calls),
      parser_(form.format, form.turn_options),
      content_(form.stop) {}

ParsedReply ParsedReply::of(const ReplyOptions& form, std::string_view text) {
    ParsedReply reply(form);
    reply.read(text);
    reply.finish();
    return reply;
}

std::vector<ParsedReply::Change> ParsedReply::read(std::string_view text) {
    return apply(until_stop(parser_.feed(text), /*is_last=*/false));
}

std::vector<ParsedReply::Change> ParsedReply::finish() {
    std::vector<Change> changes = apply(until_stop(parser_.finish(), /*is_last=*/true));
    if (!blocks_.empty()) changes.push_back({.step = Step::closed, .block = blocks_.size() - 1});
    return changes;
}

std::string ParsedReply::text_of(Kind kind) const {
    std::string text;
    for (const Block& block : blocks_) {
        if (block.kind == kind) text += block.text;
    }
    return text;
}

size_t ParsedReply::calls_before(size_t block) const {
    return static_cast<size_t>(std::ranges::count(std::span(blocks_).first(block), Kind::call, &Block::kind));
}

std::vector<tools::Delta> ParsedReply::until_stop(std::vector<tools::Delta> deltas, bool is_last) {
    std::vector<tools::Delta> kept;
    const auto keep_content = [&](std::string text) {
        if (!text.empty()) kept.push_back({.text = std::move(text)});
    };
    for (tools::Delta& delta : deltas) {
        if (stop()) break;
        if (delta.kind == tools::Delta::Kind::content) {
            keep_content(content_.add(delta.text));
        } else {
            keep_content(content_.finish());
            kept.push_back(std::move(delta));
        }
    }
    if (is_last) keep_content(content_.finish());
    return kept;
}

std::vector<ParsedReply::Change> ParsedReply::apply(std::vector<tools::Delta> deltas) {
    std::vector<Change> changes;
    for (tools::Delta& delta : deltas) {
        const bool starts_call = delta.kind == tools::Delta::Kind::call;
        if (starts_call || blocks_.empty() || blocks_.back().kind != kind_of(delta)) {
            if (!blocks_.empty()) changes.push_back({.step = Step::closed, .block = blocks_.size() - 1});
            changes.push_back({.step = Step::opened, .block = blocks_.size()});
            blocks_.push_back({.kind = kind_of(delta)});
        }
        Block& block = blocks_.back();
        if (starts_call) {
            block.name = std::move(delta.text);
            block.id = delta.id.empty()
                           ? format_.new_id(block.name, earlier_calls_ + calls_before(blocks_.size() - 1))
                           : std::move(delta.id);
        } else {
            block.text += delta.text;
            changes.push_back({.block = blocks_.size() - 1, .text = std::move(delta.text)});
        }
    }
    return changes;
}

}  // namespace reprise::chat
