"""Schemas that are enforced in full, each with values that its grammar must allow."""


def record(*required: str, **properties) -> dict:
    return {"type": "object", "properties": properties, "required": list(required)}


def text(**keywords) -> dict:
    return {"type": "string"} | keywords


def integer(**keywords) -> dict:
    return {"type": "integer"} | keywords


def number(**keywords) -> dict:
    return {"type": "number"} | keywords


def array(items, **keywords) -> dict:
    return {"type": "array", "items": items} | keywords


def ref(name: str) -> dict:
    return {"$ref": f"#/$defs/{name}"}


BOOLEAN = {"type": "boolean"}
NULL = {"type": "null"}
WORD = text(maxLength=3)
DIGIT = integer(minimum=0, maximum=9)

CASES: dict[str, tuple[object, list]] = {
    "anything": (True, [None, 1.5, -2e-30, "a\0\U0001f600", [[], {}], {"a": {"": [True]}}]),
    "any object": ({}, [{}, {"a": [1, {"b": None}]}]),
    "optional and required": (
        record("b", a=DIGIT, b=BOOLEAN, c=WORD, d=NULL),
        [{"b": True}, {"a": 1, "b": False, "d": None}, {"a": 0, "b": True, "c": "\u00e9", "d": None}],
    ),
    "odd names": (record('"\\\n', **{'"\\\n': NULL, "": DIGIT, "\u00e9/~": NULL}), [{'"\\\n': None, "": 1}]),
    "other properties": (
        record(a=NULL, ab=BOOLEAN) | {"additionalProperties": DIGIT},
        [{}, {"a": None, "abc": 1, "": 2}, {"b": 1}],
    ),
    "required but not listed": ({"required": ["x"], "additionalProperties": DIGIT}, [{"x": 1, "y": 2}]),
    "patterns of names": (
        record(ab={"minimum": 5})
        | {"patternProperties": {"^a": DIGIT, "b$": integer(minimum=8)}, "additionalProperties": False}
        | {"propertyNames": {"pattern": "^[abx]*$"}},
        [{"ab": 8, "ax": 0, "xb": 100, "axb": 9}],
    ),
    "names": (
        {"propertyNames": {"pattern": "^[a-c]+$", "maxLength": 2}, "additionalProperties": NULL},
        [{"a": None, "cb": None}],
    ),
    "listed names": ({"propertyNames": {"enum": ["x", "y"]}, "additionalProperties": DIGIT}, [{"y": 1}]),
    "counted properties": (
        record(a=NULL, b=NULL, c=NULL, d=NULL) | {"minProperties": 2, "maxProperties": 3},
        [{"a": None, "d": None}, {"b": None, "c": None, "d": None}],
    ),
    "counted other properties": (
        record(a=NULL) | {"additionalProperties": DIGIT, "minProperties": 1, "maxProperties": 2},
        [{"a": None}, {"x": 1}, {"a": None, "x": 1}, {"x": 1, "y": 2}],
    ),
    "dependent properties": (
        record(a=NULL, b=NULL) | {"dependentRequired": {"a": ["b"]}},
        [{}, {"b": None}, {"a": None, "b": None}],
    ),
    "one property or the other": (
        record(a=NULL, b=NULL) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        [{"a": None}, {"b": None}],
    ),
    "many optional properties": (
        record("z", **{f"p{n}": {"const": n} for n in range(150)}, z=NULL),
        [{"z": None}, {"p1": 1, "p149": 149, "z": None}],
    ),
    "impossible parts": (
        record(a=False, b=array(NULL, minItems=2, maxItems=1), c={"anyOf": [False, array(False)]}),
        [{}, {"c": []}],
    ),
    "counted items": (array(DIGIT, minItems=2, maxItems=4), [[1, 2], [1, 2, 3, 4]]),
    "distinct items": (
        array({"enum": ["a", "ab", 1, 1.0, None]}, uniqueItems=True, minItems=1, maxItems=3),
        [["ab"], [None, "a", 1]],
    ),
    "tuple": ({"prefixItems": [DIGIT, WORD, NULL]}, [[1, "a", None]]),
    "open tuple": (
        array(BOOLEAN, prefixItems=[DIGIT, NULL], minItems=1, maxItems=4),
        [[1], [1, None], [1, None, True, False]],
    ),
    "old tuple": (
        {"$schema": "http://json-schema.org/draft-07/schema#", "items": [DIGIT], "additionalItems": NULL},
        [[1], [1, None, None]],
    ),
    "constants": (
        {"enum": ["a", "ab", 'q"\\\t', 1, 1.5, None, True, [1, []], {"k": {"v": 1}, "a": 2}]},
        ["a", "ab", 'q"\\\t', 1, 1.5, None, True, [1, []], {"k": {"v": 1}, "a": 2}],
    ),
    "filtered constants": (
        {"enum": ["a", "bb", "cb", 1, 7, [1], ["x"]], "minLength": 2, "pattern": "^b", "maximum": 3}
        | {"items": DIGIT},
        ["bb", 1, [1]],
    ),
    "tree": (
        record("n", n=DIGIT, kids=array({"$ref": "#"}, maxItems=2)),
        [{"n": 1, "kids": [{"n": 2, "kids": [{"n": 3}]}, {"n": 4, "kids": []}]}],
    ),
    "mutual recursion": (
        {"$defs": {"a": {"anyOf": [NULL, ref("b")]}, "b": record("next", next=ref("a"))}} | ref("b"),
        [{"next": {"next": {"next": None}}}],
    ),
    "escaped references": (
        {"definitions": {"a/b c": DIGIT, "x": {"$anchor": "it", "const": "x"}}}
        | {"prefixItems": [{"$ref": "#/definitions/a~1b%20c"}, {"$ref": "#it"}, {"$ref": "#/prefixItems/0"}]},
        [[1, "x", 2]],
    ),
    "tagged union": (
        {
            "oneOf": [
                record("is", "v", **{"is": {"const": k}, "v": v}) for k, v in [("d", DIGIT), ("w", WORD)]
            ]
        },
        [{"is": "d", "v": 1}, {"is": "w", "v": "x"}],
    ),
    "list of types": ({"type": ["integer", "string", "null"], "minimum": 3, "maxLength": 1}, [3, "a", None]),
    "all of": (
        {"$defs": {"base": record("a", a=integer(minimum=5), b=NULL)}}
        | {"allOf": [ref("base"), record("c", a=integer(maximum=6), c={"anyOf": [WORD, NULL]})]},
        [{"a": 5, "c": None}, {"a": 6, "b": None, "c": ""}],
    ),
    "integers": (integer(exclusiveMinimum=-120, maximum=1005.5), [-119, -1, 0, 99, 1000, 1005]),
    "64 bits": (integer(minimum=2**64 - 3, exclusiveMaximum=2**64 - 1), [2**64 - 3, 2**64 - 2]),
    "negative integers": (integer(exclusiveMaximum=-9), [-10, -(10**18)]),
    "multiples": (integer(multipleOf=15, minimum=-20, maximum=200), [-15, 0, 195]),
    "thirds": (number(multipleOf=3), [-3, 6.0, 999_999_999_999]),
    "quarters": (number(multipleOf=0.25, minimum=0, maximum=2), [0, 0.75, 1.5, 2.0]),
    "numbers": (number(minimum=-1.25, maximum=10.5), [-1.25, -0.5, 0, 9.999, 10.5]),
    "open interval": (number(exclusiveMinimum=0, exclusiveMaximum=1), [0.001, 0.9999999999999999]),
    "narrow interval": (number(exclusiveMinimum=0.1, exclusiveMaximum=0.1000001), [0.10000005]),
    "length": (text(minLength=2, maxLength=4), ["ab", '\U0001f600\n"\u00e9']),
    "digits": (text(pattern=r"^\d+$"), ["0", "0123456789"]),
    "classes": (text(pattern=r"^\w{2,3}\s[^a-z\d]?[-\]^]$"), ["a_ -", 'A1b\t"]', "aa\n\\^"]),
    "negated classes": (text(pattern=r"^\D\W\S[\w\W][^\s\d]$"), ["\u00e9 \u4e2d\u00e9x"]),
    "groups": (text(pattern=r"^(?:ab|a(c|d)*)+?\.x{2}$"), ["a.xx", "abacd.xx"]),
    "escapes in a pattern": (text(pattern=r'^"\\\n\x01\u00e9.$'), ['"\\\n\x01\u00e9"']),
    "unanchored": (text(pattern="a+b|^c|d$", maxLength=5), ["xaabx", "cx", "xd"]),
    "pattern and length": (text(pattern="^(ab)*$", minLength=3, maxLength=7), ["abab", "ababab"]),
    "two patterns": ({"allOf": [text(pattern="^[a-c]{3}$"), text(pattern="b")]}, ["abc", "ccb"]),
    "date": (text(format="date"), ["2024-02-29", "2000-02-29", "1999-12-31", "0001-04-30"]),
    "time": (text(format="time"), ["23:59:59Z", "00:00:00.123+05:30"]),
    "date-time": (text(format="date-time"), ["2026-01-31T12:00:00.5-08:00", "2026-01-01T00:00:00Z"]),
    "duration": (text(format="duration"), ["P1Y2M3DT4H5M6S", "PT5M", "P2W"]),
    "uuid": (text(format="uuid"), ["123e4567-E89B-12d3-a456-426614174000"]),
    "email": (text(format="email", maxLength=20), ["a.b+c@d-e.example"]),
    "hostname": (text(format="hostname"), ["localhost", "a-b-c-d.eu-west-1.example.org"]),
    "ipv4": (text(format="ipv4"), ["0.10.199.255"]),
    "ipv6": (text(format="ipv6"), ["::", "::1", "2001:db8::8:1", "1:2:3:4:5:6:7:8"]),
    "uri": (text(format="uri"), ["https://a.example:80/b%20c?d=e#f", "urn:a:b", "file:///a"]),
}
