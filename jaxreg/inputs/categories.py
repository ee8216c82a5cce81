"""Columns that become indicators: which levels occur, and which only look like categories."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from jaxreg.inputs.tables import Column, is_plain_number, separator_advice
from jaxreg.model.schema import Category

MISSING_MARKS = {"", "?", "na", "n/a", "#n/a", "nan", "null"}
NUMBER = re.compile(
    r"\s*[(<>~]?[-+−]?[$€£¥]?\s?[-+−]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?\s?[%$€£¥]?[-)]?\s*"
)
QUANTITY = re.compile(r"\s*[-+]?\d[\d.,]*\s?[^\d\s]{1,6}\s*")
DATE = re.compile(
    r"\s*(\d{1,4}([-/.])(\d{1,2}|[A-Za-z]{3})\2\d{1,4}|\d{1,2}:\d\d|[A-Za-z]{3,9} \d{1,2}, \d{4})"
)
MOST_QUANTITIES = 50  # "12 kg" may name a size, but not in more sizes than this


class Seen(NamedTuple):
    rows: int
    first: str  # the row where it first occurs


type Tally = dict[Any, Seen]


def tally(column: Column, live: np.ndarray | None, where: str) -> Tally:
    """The levels of the rows that count."""
    distinct, codes = column.levels
    rows = np.arange(len(codes)) if live is None else np.flatnonzero(live)
    codes = codes if live is None else codes[rows]
    counts = np.bincount(codes + 1, minlength=len(distinct) + 1)
    first = np.zeros(len(distinct) + 1, int)
    first[codes[::-1]] = rows[::-1]  # of repeated indices the last is written
    return {
        _plain(level): Seen(int(count), f"{row}{where}")
        for level, count, row in zip(distinct, counts[1:], first, strict=False)
        if count
    }


def merge(a: Tally, b: Tally) -> Tally:
    both = {
        level: Seen(a[level].rows + b[level].rows, a[level].first) for level in a.keys() & b.keys()
    }
    return {**a, **b, **both}


def is_declared(column: Column) -> bool:
    return column.dtype in (nw.Categorical, nw.Enum)


def check(name: str, seen: Tally, declared: bool) -> None:
    """Refuse text that is more likely a misread number, date, file or identifier."""
    rows = sum(count for count, _ in seen.values())

    def mostly(matches: Callable[[str], Any]) -> bool:
        counts = [count for level, (count, _) in seen.items() if matches(str(level))]
        return 2 * len(counts) > len(seen) or 2 * sum(counts) > rows

    def refuse(problem: str, level: Any, remedy: str) -> ValueError:
        return ValueError(
            f'X has {problem} in column "{name}", such as {level!r} in row {seen[level].first}; '
            f'{remedy}, or pass categorical=["{name}"] if these are categories'
        )

    first = next(iter(seen), None)
    if first is None:
        return
    if not declared:
        if mostly(lambda text: any(mark in text and mark in name for mark in ";\t|")):
            raise refuse("several fields", first, separator_advice(name) + "split it")
        if mostly(lambda text: DATE.match(text)):
            raise refuse("dates or times as text", first, "turn them into numbers, or drop them")
        many = len(seen) > MOST_QUANTITIES
        if mostly(lambda text: NUMBER.fullmatch(text) or (many and QUANTITY.fullmatch(text))):
            stray = next((level for level in seen if not is_plain_number(level)), first)
            remedy = "convert it to numbers (check the marks for missing values and decimals)"
            raise refuse("numbers stored as text", stray, remedy)
        for level in seen:
            if str(level).strip().lower() in MISSING_MARKS:
                raise refuse("what look like missing values", level, "drop or fill them")
        if (stray := _misspelt(seen)) is not None:
            problem = "levels that differ only in spaces, case or encoding"
            raise refuse(problem, stray, "spell each level one way")
    if len(seen) >= 8 and len(seen) > 0.6 * rows:
        problem = f"a level for nearly every row ({len(seen):,} in {rows:,} rows)"
        raise refuse(problem, first, separator_advice(name) + "drop it if it is an identifier")


def _misspelt(seen: Tally) -> str | None:
    """A level that looks just like another, or is a rare variant of one. "a" and "A" may differ."""
    by_look: dict[str, str] = {}
    by_sound: dict[str, str] = {}
    texts = (level for level in seen if isinstance(level, str))
    for level in sorted(texts, key=lambda level: (-seen[level].rows, len(level))):
        look = unicodedata.normalize("NFKC", level).strip()
        usual = by_sound.setdefault(look.casefold().rstrip("."), level)
        is_rare = len(look) > 2 and 10 * seen[level].rows <= seen[usual].rows
        if is_rare or by_look.setdefault(look, level) != level:
            return level
    return None


def category(name: str, seen: Tally, has_reference: bool) -> Category:
    if not all(isinstance(level, str) for level in seen):
        for level, (_, row) in seen.items():
            if isinstance(level, str) and is_plain_number(level) and float(level) in seen:
                raise ValueError(
                    f'X has the level {level!r} in column "{name}" both as text, in row {row}, and '
                    f"as a number, in row {seen[float(level)].first}; read the column as one type"
                )
    levels = sorted(seen, key=lambda level: (isinstance(level, str), level))
    return Category(name, tuple(levels), has_reference)


def encode(
    column: Column, known: Category, offset: int, padding: int, live: np.ndarray | None, where: str
) -> np.ndarray:
    """Each row's indicator, counted from `offset`; `padding` for the reference level."""
    distinct, codes = column.levels
    position = {level: padding for level in known.levels[:1]}
    position |= {level: offset + index for index, level in enumerate(known.indicated)}
    of_code = [position.get(_plain(level), -1) for level in distinct]
    index = np.array([*of_code, -1], np.int32)[codes]
    if index.min(initial=0) >= 0:
        return index
    faults = np.flatnonzero((index < 0) if live is None else (index < 0) & live)
    missing = faults[codes[faults] < 0]
    if len(missing):
        raise ValueError(
            f"X has {len(missing)} missing value{'s' * (len(missing) > 1)} in column "
            f'"{column.name}", '
            f"first in row {missing[0]}{where}; drop or fill them"
        )
    if len(faults):
        some = ", ".join(map(repr, known.levels[:8])) + ", ..." * (len(known.levels) > 8)
        raise ValueError(
            f'X has the unseen level {distinct[codes[faults[0]]]!r} in column "{column.name}", '
            "first "
            f"in row {faults[0]}{where}; drop those rows, fit with them, or use one of {some}"
        )
    return np.where(index < 0, padding, index)


def _plain(level: Any) -> Any:
    """A level as text or a number, so that it matches across libraries and can be saved."""
    level = level.item() if isinstance(level, np.generic) else level
    if isinstance(level, float) and level.is_integer():
        return int(level)
    return level if isinstance(level, str | int | float) else str(level)
