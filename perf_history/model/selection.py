"""The `-K` language, which selects cases by name and parameter.

expression := conjunction ("or" conjunction)*
conjunction := term ("and" term)*
term := "not" term | "(" expression ")" | NAME OPERATOR VALUE | REGEX
"""

import json
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from perf_history.model.case import CaseId, decode_repr, describe_value
from perf_history.system.errors import UserError, suggestion

MAX_LENGTH = 10_000
MAX_DEPTH = 50

# It gives None where the answer depends on what is not known yet: the name, or a parameter that `_Partial` lacks.
_Test = Callable[[str | None, Mapping[str, Any]], bool | None]
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_KEYWORDS = ("and", "or", "not")
_TOKEN = re.compile(
    r"""\s*(?:
        (?P<bracket>[()])
      | (?P<operator>!=|<=|>=|==|[=<>~])
      | "(?P<double>(?:[^"]|"")*)" | '(?P<single>(?:[^']|'')*)'
      | (?P<word>(?:[^\s()=<>~!"']|!(?!=))+)
    )""",
    re.VERBOSE,
)
_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")


class _Token(NamedTuple):
    kind: str  # bracket, operator, keyword or text
    text: str


class _Partial(dict[str, Any]):
    """Some of a case's parameters."""


class Selection:
    """A parsed `-K` expression. An empty one selects everything."""

    def __init__(self, expression: str | None = None) -> None:
        self.expression = (expression or "").strip()
        parser = _Parser(self.expression)
        self._test = parser.parse()
        self._parameter_names = parser.parameter_names

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Selection) and other.expression == self.expression

    def __hash__(self) -> int:
        return hash(self.expression)

    @property
    def selects_everything(self) -> bool:
        return not self.expression

    def matches(self, benchmark: str, params: Mapping[str, Any]) -> bool:
        return bool(self._test(benchmark, params))

    def may_match(self, benchmarks: Iterable[str] | None, some_params: Mapping[str, Any]) -> bool:
        """Whether a case of one of these benchmarks, or of any, can be selected if it has these parameters and more."""
        names: Iterable[str | None] = benchmarks or [None]
        return any(self._test(name, _Partial(some_params)) is not False for name in names)

    def __contains__(self, case: CaseId) -> bool:
        return self.selects_everything or self.matches(case.benchmark, case.decoded_params())

    def choose(self, cases: Iterable[CaseId]) -> list[CaseId]:
        """The selected cases. Refuses to select none, or by a misspelt parameter (`not` would hide that)."""
        cases = list(cases)
        known = {name for case in cases for name in case.decoded_params()}
        if unknown := sorted(self._parameter_names - known):
            raise UserError(f"-K: no case has a parameter {unknown[0]!r}. {suggestion(unknown[0], known)}")
        chosen = [case for case in cases if case in self]
        if not chosen and not self.selects_everything:
            raise UserError(f"-K {self.expression!r} selects none of the {len(cases)} cases.")
        return chosen


def expression_for(case: CaseId) -> str:
    """An expression that selects this case."""
    terms = [_quote("^" + re.escape(case.benchmark) + "$")]
    terms += [f"{_quote(name)}={_quote(describe_value(value))}" for name, value in case.decoded_params().items()]
    return " and ".join(terms)


def _quote(text: str) -> str:
    is_plain = re.fullmatch(r"[\w.^$\\+-]+", text) and text.lower() not in _KEYWORDS
    return text if is_plain else '"' + text.replace('"', '""') + '"'


def _settled_by(decisive: bool, answers: Iterable[bool | None]) -> bool | None:
    """`or` for True, and `and` for False."""
    settled: bool | None = not decisive
    for answer in answers:
        if answer is None:
            settled = None
        elif answer == decisive:
            return decisive
    return settled


class _Parser:
    def __init__(self, expression: str) -> None:
        if len(expression) > MAX_LENGTH:
            raise UserError(f"The selection is {len(expression):,} characters long; the limit is {MAX_LENGTH:,}.")
        self._expression = expression
        self._pending = self._tokenize()[::-1]
        self.parameter_names: set[str] = set()

    def parse(self) -> _Test:
        if not self._pending:
            return lambda benchmark, params: True
        test = self._disjunction(depth=0)
        if self._pending:
            raise self._error(
                f"expected 'and' or 'or' before {self._pending[-1].text!r} (quote text that holds spaces or brackets)"
            )
        return test

    def _tokenize(self) -> list[_Token]:
        tokens, position = [], 0
        while position < len(self._expression):
            match = _TOKEN.match(self._expression, position)
            if match is None or match.lastgroup is None:
                raise self._error("a quote is not closed")
            kind, text, position = match.lastgroup, match[match.lastgroup], match.end()
            if kind in ("double", "single"):
                quote = '"' if kind == "double" else "'"
                tokens.append(_Token("text", text.replace(quote * 2, quote)))
            elif kind == "word":
                tokens.append(_Token("keyword", text.lower()) if text.lower() in _KEYWORDS else _Token("text", text))
            else:
                tokens.append(_Token(kind, text))
        return tokens

    def _disjunction(self, depth: int) -> _Test:
        tests = [self._conjunction(depth)]
        while self._take("keyword", "or"):
            tests.append(self._conjunction(depth))
        return lambda benchmark, params: _settled_by(True, (test(benchmark, params) for test in tests))

    def _conjunction(self, depth: int) -> _Test:
        tests = [self._term(depth)]
        while self._take("keyword", "and"):
            tests.append(self._term(depth))
        return lambda benchmark, params: _settled_by(False, (test(benchmark, params) for test in tests))

    def _term(self, depth: int) -> _Test:
        if depth > MAX_DEPTH:
            raise self._error(f"it is nested more than {MAX_DEPTH} deep")
        if self._take("keyword", "not"):
            negated = self._term(depth + 1)
            return lambda benchmark, params: None if (holds := negated(benchmark, params)) is None else not holds
        if self._take("bracket", "("):
            inner = self._disjunction(depth + 1)
            if not self._take("bracket", ")"):
                raise self._error("a bracket is not closed")
            return inner
        text = self._text("a benchmark name or a parameter")
        if comparison := self._take("operator"):
            return self._comparison(text, comparison.text, self._text(f"a value after {text}{comparison.text}"))
        pattern = self._regex(text, re.IGNORECASE)
        # `gate_fwd` also finds `GateFwd`: people type the operator's name, not the suite's.
        return lambda benchmark, params: (
            None
            if benchmark is None
            else bool(pattern.search(benchmark) or pattern.search(_CAMEL_HUMP.sub("_", benchmark)))
        )

    def _comparison(self, name: str, sign: str, text: str) -> _Test:
        self.parameter_names.add(name)
        holds = self._value_test(sign, text)
        return lambda benchmark, params: (
            holds(params[name]) if name in params else None if isinstance(params, _Partial) else False
        )

    def _value_test(self, sign: str, text: str) -> Callable[[Any], bool]:
        if sign == "~":
            pattern = self._regex(text)
            return lambda value: bool(pattern.search(describe_value(value)))
        literal = json.loads(text) if text in ("true", "false", "null") else decode_repr(text)
        if sign in _ORDERINGS:
            if not isinstance(literal, int | float):
                raise self._error(f"{sign} needs a number, not {text!r}")
            return lambda value: isinstance(value, int | float) and _ORDERINGS[sign](value, literal)
        return lambda value: (value == literal or describe_value(value) == text) != (sign == "!=")

    def _regex(self, text: str, flags: int = 0) -> re.Pattern[str]:
        try:
            return re.compile(text, flags)
        except (re.error, RecursionError, OverflowError) as error:
            raise self._error(f"{text!r} is not a regular expression ({error})") from None

    def _text(self, wanted: str) -> str:
        if token := self._take("text"):
            return token.text
        found = repr(self._pending[-1].text) if self._pending else "the end"
        raise self._error(f"expected {wanted}, found {found}")

    def _take(self, kind: str, text: str | None = None) -> _Token | None:
        if self._pending and self._pending[-1].kind == kind and text in (None, self._pending[-1].text):
            return self._pending.pop()
        return None

    def _error(self, cause: str) -> UserError:
        return UserError(f"Cannot read the selection {self._expression[:200]!r}: {cause}.")
