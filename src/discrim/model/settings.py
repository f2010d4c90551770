"""What a fit was asked for, as far as that decides its result."""

from dataclasses import dataclass, fields
from typing import Any, Literal

from discrim.engine.forms import Metric


@dataclass(frozen=True)
class Settings:
    """A method and its options. None is an option that was not given."""

    method: str
    #: Where the priors came from: the class shares, "equal", or the caller.
    priors: Literal["shares", "equal", "given"] = "shares"
    unbiased: bool | None = None
    metric: Metric | None = None
    threshold: float | None = None
    shrinkage: float | Literal["auto"] | None = None
    pooling: float | None = None
    rank: int | None = None
    ridge: float | None = None
    rate: float | None = None
    bias_rate: float | None = None
    max_epochs: int | None = None
    standardize: bool | None = None
    seed: int | None = None

    @property
    def options(self) -> dict[str, Any]:
        """The options that were given, as keywords for `fit`."""
        named = ((field.name, getattr(self, field.name)) for field in fields(self)[2:])
        return {name: value for name, value in named if value is not None}

    def __str__(self) -> str:
        shown = (
            f"{name} {value:g}"
            if isinstance(value, float)
            else f"{name} {getattr(value, '__name__', value)}"
            for name, value in self.options.items()
        )
        return f"{self.method} ({', '.join(shown)})" if self.options else self.method
