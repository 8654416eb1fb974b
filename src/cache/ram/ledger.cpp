#include "cache/ram/ledger.h"

namespace reprise::cache {

// An extra reference keeps each page's entry.
Ledger::Exemption::Exemption(Ledger& ledger, std::span<const kv::Page> pages) : ledger_(ledger) {
    exempt_.reserve(pages.size());
    for (const kv::Page& page : pages) {
        const auto found = ledger.pages_.find(page.get());
        if (found == ledger.pages_.end()) continue;
        ++found->second.references;
        ledger.bytes_ -= exempt_.emplace_back(page, std::exchange(found->second.bytes, 0)).second;
    }
}

Ledger::Exemption::~Exemption() {
    for (const auto& [page, bytes] : exempt_) {
        ledger_.pages_.find(page.get())->second.bytes += bytes;
        ledger_.bytes_ += bytes;
        ledger_.remove(page);
    }
}

void Ledger::add(size_t bytes) {
    bytes_ += bytes;
    turnover_ += bytes;
}

void Ledger::add(const kv::Page& page, const kv::PageLayout& layout) {
    if (page && pages_.try_emplace(page.get(), 0, layout.page_bytes()).first->second.references++ == 0)
        add(layout.page_bytes());
}

void Ledger::remove(const kv::Page& page) {
    if (!page) return;
    const auto found = pages_.find(page.get());
    if (--found->second.references > 0) return;
    remove(found->second.bytes);
    pages_.erase(found);
}

void Ledger::add(const kv::CheckpointRef& checkpoint, const kv::KvSpec& shape) {
    if (!checkpoint) return;
    for (const kv::Page& page : checkpoint->window) add(page, shape.window);
    add(checkpoint->opaque.size());
}

void Ledger::remove(const kv::CheckpointRef& checkpoint) {
    if (!checkpoint) return;
    for (const kv::Page& page : checkpoint->window) remove(page);
    remove(checkpoint->opaque.size());
}

}  // namespace reprise::cache
