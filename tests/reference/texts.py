"""Texts to compare on."""

import random
import unicodedata

PROSE = """\
The harbour at Lindow was dredged in 1874, and for forty years the town lived on herring. When the shoals
moved north, the boats followed them, and the smokehouses were let to a maker of sails. He wasn't a patient
man. By 1921 he'd sold the lot to the railway, which wanted the land for a siding that it never built.
Water boils at a lower temperature on a mountain because the air above it presses down less. Cooks there
allow more time for beans and rice, or they use a sealed pot. A cache, in the same way, trades space for
time: it keeps the result of slow work close at hand, and throws away what hasn't been asked for lately.
"""
CODE = """\
def median(values: list[float]) -> float:
    ordered = sorted(values)
    middle = len(ordered) // 2
\treturn ordered[middle] if len(ordered) % 2 else (ordered[middle - 1] + ordered[middle]) / 2  # O(n log n)
"""
TEXTS = [
    PROSE,
    CODE,
    "I'M sure they'Re right; it's John's, isn't it? We'll see...",
    "1 12 123 1234 12345678 3.14159 1,000,000 2024-02-29 0x7fff ½ ²",
    "two  spaces,   three,\ttab\r\nCRLF\n\n\nblank lines \n trailing   ",
    "Größe, naïve café, Ελληνικά, русский, עברית, العربية, हिन्दी, 日本語のテキスト, 한국어",
    "👩‍👩‍👧 🇳🇴 ✓ → “quoted” — dash\u00a0and\u2003wide spaces",
    '{"key": [1, null, "a\\nb"], "path": "/a/b?c=d&e"} <b>bold</b> $$$ ---- ====',
    "a",
    "\n",
    "",
]


def long_text(sentences: int) -> str:
    """Sentences in a random order, so that a model has both something to recall and something to guess."""
    choices = [sentence.strip() + "." for sentence in PROSE.replace("\n", " ").split(".")[:-1]]
    generator = random.Random(0)
    return "\n".join(f"{generator.randrange(1000)}: {generator.choice(choices)}" for _ in range(sentences))


SCRIPTS = [
    "Un café à Zürich, ÅNGSTRÖM, Straße ẞ, œuvre ﬁne",
    "안녕하세요, 오늘 날씨가 좋네요. ㅋㅋ 값 닭",
    "नमस्ते दुनिया, क़िला और हिन्दी में लिखी किताबें १२३",
    "বাংলা ভাষা, தமிழ் மொழி, తెలుగు, ಕನ್ನಡ ಕೋಟೆ, മലയാളം, සිංහල",
    "สวัสดีครับ น้ำที่นี่เย็นมาก ພາສາລາວ ភាសាខ្មែរ မြန်မာဘာသာ བོད་སྐད་",
    "مَرْحَبًا بِالْعَالَمِ، آمين ١٢٣ ﷺ می\u200cخواهم שָׁלוֹם עוֹלָם",
    "ΟΔΥΣΣΕΥΣ, Ὀδυσσεύς ᾠδή; Ёлка и ЙОД, Հայերեն, ქართული, አማርኛ",
    "İstanbul'da ILIK ıslak ŞİŞE, Tiếng Việt rất đẹp, Nguyễn Ở ĐÂY",
    "日本語のガギグ、ﾊﾝｶｸ ｶﾞ。你好，世界！\uf900 \U00020000 ＜s＞ ①㈱",
    "👩\u200d👩\u200d👧 🇳🇴 ❤\ufe0f 1\ufe0f\u20e3 👍🏽 🫠",
    "nul\0 bell\a \x1c \x7f \x85 soft\xadhyphen \u200b \u202e \u2028 \ufeff \ufffd \ue000 ▁ Ġ",
    f"{'a' * 100} {'é' * 100} {'b' * 101} 0000000 ....... a\u0323\u0302\u0301\u0334 IT'ſ",
]
SCRIPTS += [unicodedata.normalize("NFD", text) for text in SCRIPTS]


def mixtures(extra: list[str], count: int) -> list[str]:
    """Random joins of short pieces of the other texts, of white space, and of `extra`."""
    generator = random.Random(0)
    spaces = [" ", " ", "  ", "\n", "\r\n", "\t", "\u00a0", "\u3000", "▁", "\u200b", "\x01"]

    def piece() -> str:
        text = generator.choice(TEXTS[:-1] + SCRIPTS)
        start = generator.randrange(len(text))
        excerpt = text[start : start + generator.choice([1, 1, 3, 12])]
        return generator.choice([excerpt, excerpt, generator.choice(spaces), generator.choice(extra)])

    return ["".join(piece() for _ in range(generator.randrange(1, 12))) for _ in range(count)]


def code_points() -> list[str]:
    """Every code point, but only a sample of the uniform planes: ideographs, private use and unassigned."""
    edges = [
        0x2A6DF,
        0x2A6E0,
        0x2B81F,
        0x2B820,
        0x2B91F,
        0x2B920,
        0x2CEAF,
        0x2CEB0,
        0x323AF,
        0x323B0,
        0x10FFFF,
    ]
    whole = [*range(0xD800), *range(0xE000, 0x20000), *range(0x2F800, 0x2FA21), *range(0xE0000, 0xE0200)]
    return [chr(code) for code in [*whole, *edges, *range(0x20000, 0x110000, 251)]]
