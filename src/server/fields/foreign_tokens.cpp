#include "server/fields/foreign_tokens.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <set>
#include <utility>

#include "base/utf8.h"

namespace reprise::server {
namespace {

struct CommonWord {
    Token id = 0;
    std::string_view text;
};

/// Common words of English, with their ids in cl100k_base. They make up about a third of a text's tokens.
constexpr auto kCommonWords = std::to_array<CommonWord>({
    {11, ","},       {13, "."},       {30, "?"},        {264, " a"},     {279, " the"},    {304, " in"},
    {311, " to"},    {315, " of"},    {323, " and"},    {358, " I"},     {369, " for"},    {374, " is"},
    {387, " be"},    {389, " on"},    {420, " this"},   {430, " that"},  {433, " it"},     {439, " as"},
    {449, " with"},  {459, " an"},    {477, " or"},     {499, " you"},   {505, " from"},   {520, " at"},
    {527, " are"},   {539, " not"},   {555, " by"},     {568, " he"},    {574, " was"},    {584, " we"},
    {596, "'s"},     {617, " have"},  {649, " can"},    {656, " do"},    {682, " all"},    {690, " will"},
    {706, " has"},   {719, " but"},   {791, "The"},     {810, " more"},  {813, " his"},    {814, " they"},
    {872, " their"}, {889, " who"},   {902, " which"},  {922, " about"}, {994, " when"},   {1027, " been"},
    {1047, " had"},  {1051, " were"}, {1070, " there"}, {1101, " also"}, {1109, " than"},  {1139, " into"},
    {1148, " what"}, {1202, " its"},  {1268, " how"},   {1364, " she"},  {1405, " where"}, {1550, " did"},
    {1587, " does"}, {1690, " many"}, {3923, "What"},   {4438, "How"},
});

constexpr size_t kMaxJudgedTokens = 2048;

/// In a smaller vocabulary, its own ids hit that table by chance, and those of cl100k_base are out of range.
constexpr size_t kSmallVocabulary = 8192;

/// Counts the signs of whose ids a request has.
class Evidence {
public:
    explicit Evidence(const model::Vocabulary& vocabulary) : vocabulary_(vocabulary) {}

    [[nodiscard]] size_t tokens() const { return tokens_; }

    void add(TokenSpan ids) {
        tokens_ += ids.size();
        for (const Token id : ids) add_word(id);
        if (ids.size() < 3) return;
        const Tokens tokenized = vocabulary_.tokenize(utf8::repair(vocabulary_.detokenize(ids)), {});
        const std::set<Token> usual(std::from_range, tokenized);
        // A client may have cut its text in the middle of a word.
        for (const Token id : ids.subspan(1, ids.size() - 2)) unusual_ += usual.contains(id) ? 0 : 1;
    }

    /// docs/embeddings.md says how often these thresholds are right.
    [[nodiscard]] bool is_foreign() const {
        if (unusual_ >= 4 && 4 * unusual_ >= tokens_) return true;
        if (vocabulary_.size() < kSmallVocabulary || foreign_words_ <= 2 * own_words_) return false;
        if (kinds_.size() >= 3 && 5 * foreign_words_ >= tokens_) return true;
        return unusual_ > 0 && kinds_.size() + unusual_ >= 3 && 16 * (foreign_words_ + unusual_) >= tokens_;
    }

private:
    void add_word(Token id) {
        const std::string piece = vocabulary_.piece(id, /*special=*/false);
        // WordPiece puts a space before punctuation too.
        const auto is_spelled = [&](const CommonWord& word) {
            return piece == word.text || (piece.starts_with(' ') && piece.substr(1) == word.text);
        };
        const auto* const foreign = std::ranges::find(kCommonWords, id, &CommonWord::id);
        if (foreign == kCommonWords.end()) {
            own_words_ += std::ranges::any_of(kCommonWords, is_spelled) ? 1 : 0;
        } else if (!is_spelled(*foreign)) {
            ++foreign_words_;
            kinds_.insert(id);
        }
    }

    const model::Vocabulary& vocabulary_;
    size_t tokens_ = 0;
    size_t foreign_words_ = 0;  ///< Ids that are common words in cl100k_base, and something else here.
    std::set<Token> kinds_;     ///< The different ones of those.
    size_t own_words_ = 0;      ///< Ids that are common words only here.
    size_t unusual_ = 0;        ///< Ids that this tokenizer does not give for the text that they spell.
};

constexpr std::string_view kSendText =
    "Send the text itself. With LangChain, use OpenAIEmbeddings(check_embedding_ctx_length=False)";

}  // namespace

void refuse_foreign_tokens(const Field& input, std::span<const Field> texts,
                           const model::Vocabulary& vocabulary) {
    Evidence evidence(vocabulary);
    for (const Field& text : texts) {
        if (!text.is_array()) continue;
        const std::vector<Field> parts = text.elements();
        Tokens ids;
        for (const Field& part : parts | std::views::filter(&Field::is_number)) {
            if (std::cmp_greater_equal(part.integer(0), vocabulary.size())) {
                part.refuse(fmt::format("is no token id of this model, which has {} tokens. {}",
                                        vocabulary.size(), kSendText));
            }
            if (evidence.tokens() + ids.size() < kMaxJudgedTokens)
                ids.push_back(static_cast<Token>(part.integer()));
        }
        if (std::ranges::all_of(parts, &Field::is_number)) evidence.add(ids);
    }
    if (evidence.is_foreign())
        input.refuse(
            fmt::format("has token ids that are plainly not from this model's tokenizer. {}", kSendText));
}

}  // namespace reprise::server
