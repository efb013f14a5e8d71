"""The ways in which files write numbers and dates."""

from dataclasses import dataclass
from typing import Literal

from stylobate.ingest.options import LoadOptions


@dataclass(frozen=True, slots=True)
class Spelling:
    """With a `decimal` mark, the other mark may group thousands. Without one, 1.5 is a number
    and 1,500 is not. Without a `date_order`, 1/2/2026 is not a date."""

    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None


PLAIN = Spelling()


def possible_spellings(options: LoadOptions, decimal_commas: bool = False) -> tuple[Spelling, ...]:
    """What the options say, then each way to fill a gap that they leave."""
    spellings = [Spelling(options.decimal, options.date_order)]
    if options.literal:
        return tuple(spellings)
    if options.decimal is None:
        spellings.append(Spelling(".", options.date_order))
        if decimal_commas:
            spellings.append(Spelling(",", options.date_order))
    if options.date_order is None:
        spellings += [Spelling(options.decimal, "dmy"), Spelling(options.decimal, "mdy")]
    return tuple(spellings)
