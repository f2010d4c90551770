"""A method and its options, checked against the registry."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args

from discrim.errors import DataError
from discrim.registry import (
    COMMON_OPTIONS,
    METHODS,
    OPTIONS,
    STEPS,
    Method,
    Scatter,
    Step,
    methods_with,
)
from discrim.util.records import Record, Sizes, ensure

#: Where priors come from: the class proportions, "equal", or the caller.
PriorKind: TypeAlias = Literal["shares", "equal", "given"]


@dataclass(frozen=True)
class Settings(Record, tag="Settings"):
    """A method and its options.

    ``settings.shrinkage`` is the value that was given or tuned, or None. ``settings["shrinkage"]``
    is the value in effect, which may be the default.

    Attributes
    ----------
    method : str
        The method's name.
    priors : {"shares", "equal", "given"}
        Whether the priors are the class proportions, equal, or the caller's own.
    options : dict
        The options that were given or tuned, as keywords for `fit`.

    Examples
    --------
    >>> settings = discrim.fit(X, y, "lda", shrinkage=0.1).settings
    >>> print(settings)
    lda (shrinkage 0.1)
    >>> settings.rank, settings["unbiased"]
    (None, True)
    """

    method: str
    priors: PriorKind = "shares"
    options: dict[str, Any] = field(default_factory=dict, hash=False)

    def __getitem__(self, option: str) -> Any:
        if option == "missing" and self.spec.adaptive:
            return self.options.get(option, "use")
        return self.options.get(option, OPTIONS[option].default)

    def __getattr__(self, option: str) -> Any:
        if option not in OPTIONS:
            raise AttributeError(f"There is no option {option!r}.")
        return self.options.get(option)

    def __str__(self) -> str:
        def shown(value: Any) -> Any:
            return f"{value:g}" if isinstance(value, float) else getattr(value, "__name__", value)

        options = ", ".join(f"{name} {shown(value)}" for name, value in self.options.items())
        return f"{self.method} ({options})" if options else self.method

    def __reduce__(self) -> tuple[Any, ...]:
        return Settings, (self.method, self.priors, self.options)

    def _check(self, sizes: Sizes) -> None:
        ensure(as_settings(self.method, **self.options).options == self.options, "odd options")

    @cached_property
    def spec(self) -> Method:
        """The registry's entry for the method, under these options."""
        method = METHODS[self.method]
        changes = method.variant(self.options)
        return replace(method, **changes) if changes else method

    @cached_property
    def steps(self) -> list[Step]:
        """The preprocessing steps that are switched on."""
        return [step for step in STEPS if self[step.option] not in (None, False)]

    @property
    def scatter(self) -> Scatter:
        """The least scatter that serves the method and its steps."""
        return most_scatter(self.spec.scatter, *(step.scatter for step in self.steps))

    def with_options(self, method: str | None = None, **changes: Any) -> "Settings":
        """These settings with other options, which are not checked. None removes one.

        Parameters
        ----------
        method : str, optional
            Another method.
        **changes
            The options to set.

        Returns
        -------
        Settings
            A new object.

        Examples
        --------
        >>> print(discrim.fit(X, y, "lda").settings.with_options("qda", shrinkage=0.5))
        qda (shrinkage 0.5)
        """
        return Settings(method or self.method, self.priors, _in_order(self.options | changes))


def most_scatter(*scatters: Scatter) -> Scatter:
    """The one from which all the others can be derived."""
    return max(scatters, key=get_args(Scatter).index)


def prior_kind(priors: Any) -> PriorKind:
    """Where these priors come from."""
    if not isinstance(priors, str):
        return "shares" if priors is None else "given"
    if priors != "equal":
        raise DataError(
            f'priors must be "equal", a sequence or a mapping by label; got {priors!r}.'
        )
    return "equal"


def as_settings(method: Any, priors: Any = None, **options: Any) -> Settings:
    """Check a method's name and options. An option that is None counts as not given."""
    if not isinstance(method, str) or method not in METHODS:
        raise DataError(f"There is no method {method!r}. The methods are {', '.join(METHODS)}.")
    spec, kind = METHODS[method], prior_kind(priors)
    if spec.equal_priors and kind != "given":
        kind = "equal"
    elif priors is not None:
        _check_applies("priors", method)
    checked = {"metric": OPTIONS["metric"].default} if "metric" in spec.options else {}
    for name, value in options.items():
        is_switch = name in (*COMMON_OPTIONS, "robust") and not OPTIONS[name].default
        switched_off = is_switch and value is False
        if name not in OPTIONS or not (value is None or switched_off):
            _check_applies(name, method)
            checked[name] = OPTIONS[name].values.checked(name, value)
    return Settings(method, kind, _in_order(checked))


def _in_order(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in OPTIONS if options.get(name) is not None}


def _check_applies(option: str, method: str) -> None:
    own = (*METHODS[method].options, *COMMON_OPTIONS)
    if option in own:
        return
    if others := methods_with(option):
        raise DataError(f"{option} does not apply to {method}. It is for {', '.join(others)}.")
    raise DataError(f"There is no option {option!r}. The options of {method}: {', '.join(own)}.")
